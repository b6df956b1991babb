// The recorder's tick loop.
//
// At each tick the back end (target.h) copies every thread's position and stack, which on Linux happens in
// linux/threads/sample.c. recording.c turns each copy into a line of the stream, with the stack words that
// words.c picks. ticks.c buffers the lines, and writes them from a thread of its own.
#include "profstream/record/record.h"

#include "dump/folder.h"
#include "system.h"
#include "target.h"
#include "ticks.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>

// How often to look for a program that is not there yet, whatever the rate.
enum { SEARCH_US = 5000, SECOND_US = 1000000 };

struct run {
    const struct ps_record_options *options;
    struct ps_record_summary *summary;
    struct ps_ticks *ticks;
    struct ps_target *target;
    struct ps_recording *recording;
    uint64_t first_us;     // when the first tick began
    uint64_t first_cpu_us; // what we had used by then
    uint64_t absent_us;    // since then, for which there was no program to sample
    bool has_warned;
};

static bool read_counter(struct run *run, uint32_t *reading, const struct ps_error *error)
{
    if (!run->options->has_frame_counter)
        return false;
    if (ps_target_read(run->target, ps_recording_counter_address(run->recording), reading, sizeof *reading))
        return true;
    // Later on, a failed read only means that the process is ending.
    if (run->summary->ticks == 0 && !run->has_warned)
        ps_warn(error,
                "cannot read the frame counter at 0x%" PRIx64 "; give its address as a disassembler shows it",
                run->options->frame_counter);
    run->has_warned = true;
    return false;
}

static enum ps_target_state tick(struct run *run, struct ps_error *error)
{
    enum ps_target_state state = ps_target_prepare(run->target, run->recording, error);
    if (state == PS_TARGET_ABSENT)
        ps_recording_count_absence(run->recording);
    if (state != PS_TARGET_READY)
        return state;
    const uint64_t now_us = ps_clock_us();
    if (run->summary->ticks == 0) {
        run->first_us = now_us;
        run->first_cpu_us = ps_clock_process_cpu_us();
    }
    uint32_t reading = 0;
    ps_recording_start_tick(run->recording, now_us, read_counter(run, &reading, error) ? &reading : NULL);
    state = ps_target_sample(run->target, run->recording, error);
    if (state == PS_TARGET_READY) {
        ps_recording_end_tick(run->recording);
        run->summary->last_tick_us = now_us - run->first_us - run->absent_us;
    }
    return state;
}

// Ticks keep to a fixed grid. Those that are missed are not made up for, which would bunch the samples.
static uint64_t next_tick_us(const struct run *run)
{
    const uint64_t hz = run->options->hz;
    const uint64_t slot = (ps_clock_us() - run->first_us) * hz / SECOND_US + 1;
    return run->first_us + (slot * SECOND_US + hz - 1) / hz;
}

static void save_on_request(struct run *run, const struct ps_error *error)
{
    const char *cause = run->options->last_us ? ps_target_cause_to_save(run->target) : NULL;
    if (cause)
        ps_warn(error, "%s: saved the last %.2f s", cause, (double)ps_ticks_release(run->ticks) / 1e6);
}

static enum ps_target_state tick_to_the_end(struct run *run, struct ps_error *error)
{
    const uint64_t duration_us = run->options->duration_us;
    for (;;) {
        const enum ps_target_state state = tick(run, error);
        if (state == PS_TARGET_ENDED || state == PS_TARGET_FAILED || ps_ticks_have_failed(run->ticks))
            return state;
        save_on_request(run, error);
        const bool has_ticked = run->summary->ticks > 0;
        const uint64_t end_us = has_ticked && duration_us ? run->first_us + duration_us : UINT64_MAX;
        const uint64_t next_us = has_ticked ? next_tick_us(run) : ps_clock_us() + SEARCH_US;
        const uint64_t before_us = ps_clock_us();
        const bool goes_on = ps_target_wait(run->target, PS_MIN(next_us, end_us));
        if (has_ticked && state == PS_TARGET_ABSENT)
            run->absent_us += ps_clock_us() - before_us;
        if (!goes_on)
            return state;
        if (next_us >= end_us) {
            run->summary->timed_out = true;
            return state;
        }
    }
}

static bool record_target(struct run *run, struct ps_error *error)
{
    run->target = ps_target_open(run->options, error);
    if (!run->target)
        return false;
    run->recording = ps_recording_create(run->options, run->ticks, run->summary);
    const enum ps_target_state state = tick_to_the_end(run, error);
    run->summary->elapsed_us = run->summary->ticks ? ps_clock_us() - run->first_us - run->absent_us : 0;
    run->summary->cpu_us = ps_clock_process_cpu_us() - run->first_cpu_us;
    ps_target_close(run->target, run->summary);
    // Nothing is written of an attach that failed, so the file keeps what it held.
    if (state != PS_TARGET_FAILED || run->summary->ticks > 0)
        ps_recording_finish(run->recording, state == PS_TARGET_ENDED);
    const bool ok = state != PS_TARGET_FAILED && ps_recording_finish_dump(run->recording, error);
    ps_recording_destroy(run->recording);
    return ok;
}

bool ps_record(const struct ps_record_options *options, struct ps_record_summary *summary,
               struct ps_error *error)
{
    *summary = (struct ps_record_summary){0};
    if (options->dump_folder && !ps_dump_folder_prepare(options->dump_folder, error))
        return false;
    struct run run = {.options = options, .summary = summary};
    run.ticks = ps_ticks_open(options, summary, error);
    if (!run.ticks)
        return false;
    const bool recorded = record_target(&run, error);
    return ps_ticks_close(run.ticks, error) && recorded;
}
