// Choosing between the display and a present function's calls as the source of a program's frames.
//
// A function that the user names is the source, unless counting it slows the program. Otherwise the display
// is, and breakpoints are set only while it shows nothing. Both may then see the same frames, a little apart.
// So one takes over only after several frames in a row that the other has not seen,
// and no frame counts twice.
#include "source.h"

#include "../linux/process/proc.h"
#include "../system.h"
#include "breakpoints.h"
#include "calls.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    BLANK_US = 1000000,  // with no frame on the display, after which breakpoints are set
    TAKEOVER_FRAMES = 6, // more than are ever on their way from a call to the display
};

enum origin { NOWHERE, DISPLAY, CALLS };

// The counting in one program.
struct count {
    struct ps_presenter presenter; // zeroed between programs
    struct ps_recording *recording;
    struct ps_call_counter *calls; // or NULL
    bool uses_display;
    struct ps_frame_queue queue;
    enum origin origin;
    uint32_t rival_frames; // from the other origin, in a row
    uint64_t number, frame_us;
    uint64_t first_tick_us; // UINT64_MAX until then; the stream has no time for an earlier frame
    uint64_t display_us;    // of its last frame, or of the beginning
    char *label;            // of the function whose calls are seen
    bool is_announced;
};

struct ps_frame_source {
    const struct ps_frame_call *wanted;
    struct ps_error error;
    int probe; // as ps_breakpoints_probe returns it
    struct ps_display *display;
    struct count count;

    // For the summary.
    uint64_t display_frames, call_frames, cost_us;
    struct ps_buffer counted_label;
    struct ps_buffer lack; // why the last program would have no frames
    bool was_harmful;
};

static bool is_named(const struct ps_frame_call *wanted)
{
    return wanted->kind != PS_FRAME_CALL_AUTO && wanted->kind != PS_FRAME_CALL_NONE;
}

struct ps_frame_source *ps_frame_source_open(const struct ps_frame_call *wanted, struct ps_error *error)
{
    const int probe = wanted->kind == PS_FRAME_CALL_NONE ? -1 : ps_breakpoints_probe(),
              refusal = probe < 0 ? errno : 0;
    if (probe < 0 && is_named(wanted)) {
        struct ps_error cause = {0};
        ps_breakpoints_explain(refusal, &cause);
        ps_fail_placed(error, "--frame-call: %s; or leave the option out, and frames come from the X server",
                       cause.message);
        return NULL;
    }
    struct ps_frame_source *source = ps_alloc(1, sizeof *source);
    *source = (struct ps_frame_source){
        .wanted = wanted, .error = {.warn = error->warn}, .probe = probe, .display = ps_display_create()};
    return source;
}

struct ps_showing ps_frame_source_showing(struct ps_frame_source *source, pid_t pid)
{
    return source->wanted->kind == PS_FRAME_CALL_NONE ? (struct ps_showing){0}
                                                      : ps_display_showing(source->display, pid);
}

// The summary

static void explain_named(struct ps_frame_source *source, const struct ps_call_counter_outcome *outcome)
{
    const struct ps_frame_call *wanted = source->wanted;
    if (outcome->was_found)
        ps_buffer_format(&source->lack, "%s was never called", wanted->text);
    else if (wanted->kind == PS_FRAME_CALL_NAME)
        ps_buffer_format(&source->lack,
                         "no loaded module has %s; give a function that has no symbol as MODULE+0xOFFSET",
                         wanted->text);
    else
        ps_buffer_format(&source->lack, "%s is in no loaded module; the #module notes list them",
                         wanted->text);
}

// The advice names --frame-call only where that would work.
static void explain_lack(struct ps_frame_source *source, const struct ps_call_counter_outcome *outcome)
{
    struct ps_buffer *lack = &source->lack;
    lack->length = 0;
    if (is_named(source->wanted)) {
        explain_named(source, outcome);
        return;
    }
    ps_buffer_format(lack, "%s, and ", ps_display_explain(source->display));
    if (source->probe < 0)
        ps_buffer_add_string(
            lack, "breakpoints are forbidden here; ps-why will look for stalls in the samples alone. For "
                  "frame times, run the game on X11 or Xwayland, or give --frame-counter");
    else
        ps_buffer_add_string(lack, "no usual present function was seen to be called; if it draws, name its "
                                   "function with --frame-call");
}

static void report(struct ps_frame_source *source, struct ps_buffer *text)
{
    if (source->display_frames)
        ps_buffer_format(text, "%" PRIu64 " frames from the display", source->display_frames);
    if (source->call_frames)
        ps_buffer_format(text, "%s%" PRIu64 " frames from the calls of %s", text->length ? ", and " : "",
                         source->call_frames, ps_buffer_string(&source->counted_label));
    if (text->length == 0 && source->lack.length > 0)
        ps_buffer_format(text, "no frames: %s", ps_buffer_string(&source->lack));
    if (ps_display_was_swamped(source->display))
        ps_buffer_add_string(text, "; at times the display was not watched, since the program drew so many "
                                   "small things that it would have been slowed");
    if (source->was_harmful)
        ps_buffer_add_string(
            text, "; the breakpoint was removed, since busy code lies beside it and would have run several "
                  "times slower. Give --frame-call another function, or an address further into this one");
}

void ps_frame_source_close(struct ps_frame_source *source, struct ps_record_summary *summary)
{
    struct ps_buffer text = {0};
    report(source, &text);
    snprintf(summary->frame_report, sizeof summary->frame_report, "%s", ps_buffer_string(&text));
    summary->breakpoint_us = source->cost_us;
    ps_buffer_free(&text);
    ps_buffer_free(&source->counted_label);
    ps_buffer_free(&source->lack);
    ps_display_destroy(source->display);
    ps_proc_close(source->probe);
    free(source);
}

// Frames

static void announce(struct ps_frame_source *source, pid_t tid)
{
    struct count *count = &source->count;
    count->is_announced = true;
    if (count->origin == DISPLAY) {
        ps_recording_frame_source(count->recording, NULL, 0);
        return;
    }
    ps_recording_frame_source(count->recording, count->label,
                              count->presenter.stream_tid(count->presenter.context, tid));
    source->counted_label.length = 0;
    ps_buffer_add_printable(&source->counted_label, ps_text_of(count->label));
    ps_warn(&source->error, "counting frames by the calls of %s", ps_buffer_string(&source->counted_label));
}

// Says whether the frame counts.
static bool choose_origin(struct ps_frame_source *source, struct ps_seen_frame *frame)
{
    struct count *count = &source->count;
    const enum origin origin = frame->tid ? CALLS : DISPLAY;
    if (origin != count->origin) {
        // A call comes just before the display shows its frame.
        const bool has_rival =
            count->origin != NOWHERE || (origin == CALLS && ps_display_is_watched(source->display));
        if (has_rival && ++count->rival_frames < TAKEOVER_FRAMES)
            return false;
        frame->was_hidden |= count->origin != NOWHERE;
        count->origin = origin;
        count->is_announced = false;
    }
    count->rival_frames = 0;
    return true;
}

static void emit_frame(struct ps_frame_source *source, struct ps_seen_frame frame, bool is_in_tick)
{
    struct count *count = &source->count;
    if (frame.label) {
        free(count->label);
        count->label = frame.label;
        count->is_announced &= count->origin != CALLS;
    }
    if (!frame.tid)
        count->display_us = frame.us;
    if (frame.us < count->first_tick_us || !choose_origin(source, &frame))
        return;
    if (!count->is_announced)
        announce(source, frame.tid);
    *(frame.tid ? &source->call_frames : &source->display_frames) += frame.count;
    count->number += frame.count;
    count->frame_us = PS_MAX(count->frame_us, frame.us);
    ps_recording_frame(count->recording,
                       &(struct ps_frame_start){count->number, count->frame_us, frame.was_hidden},
                       is_in_tick);
}

// Each origin's frames are in order, and a stable merge is needed only while there are two.
static void sort_by_time(struct ps_frame_queue *queue)
{
    for (size_t i = 1; i < queue->count; i++) {
        const struct ps_seen_frame frame = queue->items[i];
        size_t at = i;
        for (; at > 0 && queue->items[at - 1].us > frame.us; at--)
            queue->items[at] = queue->items[at - 1];
        queue->items[at] = frame;
    }
}

static void emit_queue(struct ps_frame_source *source, bool is_in_tick)
{
    struct ps_frame_queue *queue = &source->count.queue;
    const uint64_t until_us = is_in_tick ? ps_recording_tick_us(source->count.recording) : UINT64_MAX;
    source->count.first_tick_us = PS_MIN(source->count.first_tick_us, until_us);
    sort_by_time(queue);
    size_t done = 0;
    for (; done < queue->count && queue->items[done].us <= until_us; done++)
        emit_frame(source, queue->items[done], is_in_tick);
    if (done == 0)
        return;
    queue->count -= done;
    memmove(queue->items, queue->items + done, queue->count * sizeof *queue->items);
}

static void steer(struct ps_frame_source *source)
{
    struct count *count = &source->count;
    if (!count->uses_display &&
        (!is_named(source->wanted) || !count->calls || ps_call_counter_is_harmful(count->calls))) {
        count->uses_display = true;
        ps_display_select(source->display, count->presenter.pid, &count->queue);
    }
    const bool is_blank =
        !ps_display_is_watched(source->display) || ps_clock_us() > count->display_us + BLANK_US;
    if (count->calls)
        ps_call_counter_arm(count->calls, is_blank || count->origin == CALLS);
}

void ps_frame_source_begin(struct ps_frame_source *source, const struct ps_presenter *presenter,
                           struct ps_recording *recording)
{
    if (source->wanted->kind == PS_FRAME_CALL_NONE)
        return;
    source->count = (struct count){.presenter = *presenter,
                                   .recording = recording,
                                   .first_tick_us = UINT64_MAX,
                                   .display_us = ps_clock_us()};
    // Linux gives a thread's debug registers to us or to the program, and a Windows program may want its own.
    const struct ps_call_counter_options options = {source->wanted, presenter->pid, presenter->entry,
                                                    presenter->is_wine && !is_named(source->wanted),
                                                    source->error.warn};
    if (source->probe >= 0 && !(source->count.calls = ps_call_counter_start(&options, &source->error)))
        ps_warn(&source->error, "cannot count calls: %s", source->error.message);
    steer(source);
}

void ps_frame_source_set_modules(struct ps_frame_source *source, const struct ps_space *space)
{
    if (source->count.calls)
        ps_call_counter_set_modules(source->count.calls, space);
}

void ps_frame_source_emit(struct ps_frame_source *source)
{
    if (!source->count.presenter.pid)
        return;
    ps_display_read(source->display);
    if (source->count.calls)
        ps_call_counter_read(source->count.calls, &source->count.queue);
    emit_queue(source, true);
    steer(source);
}

void ps_frame_source_end(struct ps_frame_source *source)
{
    if (!source || !source->count.presenter.pid)
        return;
    struct count *count = &source->count;
    const struct ps_call_counter_outcome outcome = count->calls
                                                       ? ps_call_counter_stop(count->calls, &count->queue)
                                                       : (struct ps_call_counter_outcome){0};
    ps_display_read(source->display);
    emit_queue(source, false);
    explain_lack(source, &outcome);
    if (outcome.refusal && count->origin != DISPLAY) {
        ps_breakpoints_explain(outcome.refusal, &source->error);
        ps_warn(&source->error, "could not count calls on every thread: %s", source->error.message);
    }
    source->cost_us += outcome.cost_us;
    source->was_harmful |= outcome.was_harmful;
    ps_display_select(source->display, 0, NULL);
    ps_frame_queue_free(&count->queue);
    free(count->label);
    *count = (struct count){0};
}
