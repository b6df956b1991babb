// Reporting what a recording achieved.
#include "profstream/record/record.h"

#include "profstream/base/figures.h"

#include <inttypes.h>

enum { FEWEST_MISSED = 10, IDLE_SHARE = 10 };

// The most that the program's threads can have lost. They pay for the recorder's own time only where they
// want its processor.
static uint64_t cost_us(const struct ps_record_summary *summary)
{
    return summary->cpu_us + summary->held_us + summary->breakpoint_us;
}

struct ps_note_draft ps_record_summary_note(const struct ps_record_summary *summary,
                                            const struct ps_record_options *options)
{
    struct ps_note_draft note = ps_note_start(PS_NOTE_RECORDED);
    ps_note_add_number(&note, "ticks", summary->ticks);
    ps_note_add_number(&note, "us", summary->elapsed_us);
    ps_note_add_number(&note, "kept", summary->kept);
    ps_note_add_number(&note, "dropped", summary->dropped);
    ps_note_add_number(&note, "threads_seen", summary->threads_seen);
    ps_note_add_number(&note, "threads_present", summary->threads_present);
    ps_note_add_number(&note, "held_us", summary->held_us);
    ps_note_add_number(&note, "longest_hold_us", summary->longest_hold_us);
    ps_note_add_number(&note, "cost_us", cost_us(summary));
    if (summary->refused)
        ps_note_add_number(&note, "refused", summary->refused);
    if (options->last_us)
        ps_note_add_number(&note, "last_us", options->last_us);
    ps_note_add_text(&note, "clamped", ps_text_of(options->clamped));
    return note;
}

static void report_overhead(const struct ps_record_summary *summary, const struct ps_error *error)
{
    ps_warn(
        error,
        "overhead %.2f%% of one processor: the recorder ran for %.1f ms, and threads lost %.1f ms (%" PRIu64
        " us at the longest)",
        ps_percent(cost_us(summary), summary->elapsed_us), (double)summary->cpu_us / 1e3,
        (double)summary->held_us / 1e3, summary->longest_hold_us);
    if (summary->breakpoint_us)
        ps_warn(error, "that overhead includes about %.1f ms for the breakpoints that counted frames",
                (double)summary->breakpoint_us / 1e3);
}

void ps_record_report_figures(const struct ps_record_summary *summary, uint32_t hz,
                              const struct ps_error *error)
{
    const double seconds = (double)summary->elapsed_us / 1e6;
    // The rate is that of the intervals, of which there is one fewer than there are ticks.
    if (summary->last_tick_us > 0)
        ps_warn(error, "%" PRIu64 " ticks in %.2f s: %.1f Hz of the %" PRIu32 " asked for", summary->ticks,
                seconds, 1e6 * (double)(summary->ticks - 1) / (double)summary->last_tick_us, hz);
    else
        ps_warn(error, "1 tick in %.2f s", seconds);
    const double due = seconds * hz, missed = due - (double)summary->ticks;
    if (missed >= FEWEST_MISSED && missed > due / 5)
        ps_warn(error,
                "%.0f%% of the ticks were missed, and busy moments lose the most, so shares lean "
                "toward idle ones; lower --hz, or free a processor",
                100 * missed / due);
    ps_warn(error, "fidelity %.1f%%: %" PRIu64 " samples kept, %" PRIu64 " dropped%s",
            ps_percent(summary->kept, summary->kept + summary->dropped), summary->kept, summary->dropped,
            summary->dropped ? "; the reader fell behind, so raise --buffer or use -o FILE" : "");
    if (summary->refused)
        ps_warn(error,
                "%" PRIu64 " samples of running threads were not taken, so shares lean toward waiting; a "
                "debugger or another recorder had the thread, or ptrace was forbidden",
                summary->refused);
    if (summary->cut_to_us)
        ps_warn(error, "the buffer held only %.2f s of what --last asked for; raise --buffer, or lower --hz",
                (double)summary->cut_to_us / 1e6);
    ps_warn(error, "coverage %.1f%%: %" PRIu64 " of %" PRIu64 " threads seen",
            ps_percent(summary->threads_seen, summary->threads_present), summary->threads_seen,
            summary->threads_present);
    report_overhead(summary, error);
    if (summary->frame_report[0])
        ps_warn(error, "%s", summary->frame_report);
    if (summary->child[0] && summary->running * IDLE_SHARE < summary->kept)
        ps_warn(error, "the process did little but wait, and started %s; to record that, give --exe %s",
                summary->child, summary->child);
}

void ps_record_report_fate(const struct ps_record_summary *summary, const struct ps_error *error)
{
    if (summary->fate == PS_COMMAND_RUNNING)
        ps_warn(error, "the command runs on");
    else if (summary->fate == PS_COMMAND_EXITED)
        ps_warn(error, "the command exited with status %" PRIu32, summary->status);
    else if (summary->fate == PS_COMMAND_KILLED)
        ps_warn(error, "the command was ended by signal %" PRIu32, summary->status);
}
