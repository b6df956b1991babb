// The screen: the frame rate, the causes, the steady cost, and what to run next.
#include "purposes.h"
#include "steady.h"
#include "trend.h"
#include "words.h"
#include "write.h"

#include "profstream/base/alloc.h"
#include "profstream/table/shorten.h"

#include <inttypes.h>
#include <math.h>

enum { SCREEN_LINES = 30, LEAST_ROOM = 12 };

// How much the screen says. It takes the first of these that fits.
static const struct detail {
    size_t causes, detailed_causes, steady_rows;
    bool is_brief;
} details[] = {{5, 5, 6, false}, {5, 5, 4, false}, {5, 5, 3, false}, {5, 4, 3, false},
               {5, 3, 3, false}, {5, 3, 2, false}, {5, 2, 3, false}, {5, 2, 2, true},
               {5, 1, 2, true},  {3, 1, 1, true},  {1, 1, 1, true},  {1, 0, 1, true}};

enum { COARSE_TICK_US = 12000 };

struct screen {
    const struct ps_why *why;
    struct ps_table *table;
    struct ps_buffer line;
    struct detail detail;
};

// Returns the columns that are left on the present line, less `needed`.
static size_t room(const struct screen *screen, size_t needed)
{
    const size_t taken = ps_text_columns(ps_buffer_text(&screen->line)) + needed;
    return PS_MAX(ps_table_width(screen->table), taken + LEAST_ROOM) - taken;
}

static void end_line(struct screen *screen)
{
    ps_table_line(screen->table, "%s", ps_buffer_string(&screen->line));
    screen->line.length = 0;
}

static void end_sentence(struct screen *screen)
{
    ps_table_paragraph(screen->table, "%s", ps_buffer_string(&screen->line));
    screen->line.length = 0;
}

static void add_time(struct screen *screen, double us)
{
    ps_buffer_format(&screen->line, us < 9950 ? "%.1f ms" : "%.0f ms", us / 1000);
}

static void add_subject(struct screen *screen)
{
    const struct ps_thread_info *subject = screen->why->log->subject;
    if (!subject || subject->is_main)
        ps_buffer_add_string(&screen->line, "The main thread");
    else
        ps_buffer_format(&screen->line, "Thread %" PRIu32, subject->tid);
}

static void write_path(struct screen *screen, const struct ps_path *path)
{
    const bool is_partial = path->percent < 90;
    if (path->depth == 0)
        return;
    ps_buffer_add_string(&screen->line, "      ");
    ps_why_add_path(screen->why, path, room(screen, is_partial ? strlen(" (50%)") : 0), &screen->line);
    if (is_partial)
        ps_buffer_format(&screen->line, " (%.0f%%)", path->percent);
    end_line(screen);
}

// The summary

// The recorder too leaves out a tick now and then.
static bool is_filtered(const struct ps_why *why)
{
    const struct ps_frame_times *timing = &why->log->timing;
    const uint64_t ticks = ps_overview_span(why->log->overview).ticks_present;
    return (why->log->is_selection ? 0 : timing->missing_ticks) + why->log->ticks_without_subject >
           ticks / 50;
}

static void write_left_out(struct screen *screen)
{
    const struct ps_frame_log *log = screen->why->log;
    const struct ps_trend *start = &screen->why->trends[PS_TREND_START_UP];
    const struct {
        uint64_t us;
        const char *what;
    } parts[] = {{start->is_found ? 0 : PS_MAX(start->stretch.end_us, log->start_up_us), "of start-up"},
                 {log->idle_us, "idle or hidden"},
                 {log->exit_us, "on exit"}};
    for (size_t i = 0; i < PS_COUNT(parts); i++)
        if (parts[i].us > 0)
            ps_buffer_format(&screen->line, "%s %.0f ms %s",
                             screen->line.length ? "," : "Not counted:", (double)parts[i].us / 1000,
                             parts[i].what);
    if (screen->line.length == 0)
        return;
    ps_buffer_add_byte(&screen->line, '.');
    end_sentence(screen);
}

static void write_summary(struct screen *screen)
{
    const struct ps_why *why = screen->why;
    const struct ps_frame_log *log = why->log;
    if (log->is_selection)
        ps_buffer_add_string(&screen->line, "This is a selection of slow frames");
    else if (log->drawn_us > 0)
        ps_buffer_format(&screen->line, "%" PRIu64 " frame%s in %.1f s, %.0f a second", log->drawn_frames,
                         ps_plural(log->drawn_frames), (double)log->drawn_us / 1e6,
                         ps_ratio(1e6 * (double)log->drawn_frames, log->drawn_us));
    if (why->low_rate > 0)
        ps_buffer_format(&screen->line, ", 1%% low %.0f", why->low_rate);
    if (screen->line.length > 0) {
        ps_buffer_format(&screen->line, ". An ordinary frame takes %.1f ms.", log->ordinary_us / 1000);
        end_sentence(screen);
    }
    if (log->slow.frames > 0)
        ps_table_paragraph(screen->table,
                           "%" PRIu64
                           " stutter%s (frames over %.0f ms) lost %.0f ms. The worst frame took %.0f ms.",
                           log->slow.frames, ps_plural(log->slow.frames), log->threshold_us / 1000,
                           why->lost_us / 1000, why->worst_us / 1000);
    else
        ps_table_paragraph(screen->table, "%s: the worst frame took %.0f ms, and --slower-than is %.0f ms.",
                           ps_why_worst_trend(why) ? "No lone slow frame" : "No stutter",
                           (double)log->percentiles_us[PS_P100] / 1000, log->threshold_us / 1000);
    if (is_filtered(why))
        ps_table_paragraph(screen->table,
                           "Samples are missing, as after a filter, so causes may be missing too.");
    else
        write_left_out(screen);
    if (log->boundary.query) {
        char *caveat = ps_frame_log_describe_boundary(log);
        ps_table_paragraph(screen->table, "Note: %s", caveat);
        free(caveat);
    }
}

static void write_summary_of_stalls(const struct screen *screen)
{
    const struct ps_why *why = screen->why;
    const struct ps_frame_log *log = why->log;
    if (log->timing.frameless_captures < log->timing.captures) {
        ps_table_paragraph(screen->table,
                           "No frame is whole, so nothing shows what is ordinary. Give the whole "
                           "stream, or say what is slow with --slower-than MS.");
        return;
    }
    ps_table_paragraph(screen->table,
                       "There are no frames in these %.1f s, so this is from the samples alone.",
                       (double)ps_overview_span(log->overview).us / 1e6);
    if (log->slow.frames > 0)
        ps_table_paragraph(
            screen->table, "%" PRIu64 " stall%s of the game's loop lost %.0f ms. The worst took %.0f ms.",
            log->slow.frames, ps_plural(log->slow.frames), why->lost_us / 1000, why->worst_us / 1000);
    else
        ps_table_paragraph(screen->table,
                           "No stall: no loop stayed in one call far longer than it usually does.");
    if (log->timing.period_us > COARSE_TICK_US)
        ps_table_paragraph(screen->table,
                           "The ticks were %.0f ms apart, so stalls under %.0f ms may be missing.",
                           log->timing.period_us / 1000, 5 * log->timing.period_us / 1000);
}

// The causes

static const char *const states[] = {
    [PS_CAUSE_WORK] = "working", [PS_CAUSE_WAIT] = "waiting", [PS_CAUSE_NO_CPU] = "ready but no CPU"};

void ps_why_add_cause(const struct ps_why *why, const struct ps_cause *cause, size_t columns,
                      struct ps_buffer *out)
{
    const uint32_t function = ps_cause_end_place(cause)->function;
    const char *link = cause->evidence == PS_EVIDENCE_NONE ? " in " : " for ";
    ps_buffer_add_string(out, states[cause->kind]);
    if (function == PS_NO_ID)
        return;
    ps_buffer_add_string(out, link);
    const size_t taken = strlen(states[cause->kind]) + strlen(link);
    ps_why_add_described(why, function, PS_MAX(columns, taken + LEAST_ROOM) - taken, out);
}

void ps_why_write_stutter_text(const struct ps_why *why, const struct ps_video_frame *frame,
                               const struct ps_cause *cause, struct ps_output *output)
{
    struct screen screen = {why, .table = ps_table_start(output, &why->options.style, NULL, 0)};
    ps_buffer_format(&screen.line, "%8.2f s %5.0f ms  ", (double)frame->start_us / 1e6,
                     (double)frame->us / 1000);
    if (cause)
        ps_why_add_cause(why, cause, room(&screen, 0), &screen.line);
    else
        ps_buffer_add_string(&screen.line, "no clear cause yet");
    end_line(&screen);
    ps_buffer_free(&screen.line);
    ps_table_finish(screen.table, &(struct ps_error){0}); // a failure sticks to the output
}

// Says whether it had room for the function's description, if there is one.
static bool write_title(struct screen *screen, size_t rank)
{
    const struct ps_cause *cause = &screen->why->causes[rank];
    ps_buffer_format(&screen->line, "%zu. %" PRIu64 " frame%s, %.0f ms lost: ", rank + 1, cause->frames,
                     ps_plural(cause->frames), cause->lost_us / 1000);
    const uint32_t function = ps_cause_end_place(cause)->function;
    ps_buffer_add_string(&screen->line, states[cause->kind]);
    bool is_whole = true;
    if (function != PS_NO_ID) {
        ps_buffer_add_string(&screen->line, cause->evidence == PS_EVIDENCE_NONE ? " in " : " for ");
        const char *mark = cause->evidence == PS_EVIDENCE_INFERRED && rank >= screen->detail.detailed_causes
                               ? " (inferred)"
                               : "";
        const size_t columns = room(screen, strlen("== ") + strlen(mark));
        is_whole = ps_why_described_columns(screen->why, function) <= columns ||
                   screen->why->options.style.shows_all;
        (is_whole ? ps_why_add_described : ps_why_add_name)(screen->why, function, columns, &screen->line);
        ps_buffer_add_string(&screen->line, mark);
    }
    ps_table_title(screen->table, "%s", ps_buffer_string(&screen->line));
    screen->line.length = 0;
    return is_whole;
}

static void add_rhythm(struct screen *screen, const struct ps_cause *cause)
{
    if (cause->rhythm.period_us > 0 && cause->rhythm.keeps_frame_count)
        ps_buffer_format(&screen->line, " Periodic: every %.0f frames (%.2f s).", cause->rhythm.period_frames,
                         cause->rhythm.period_us / 1e6);
    else if (cause->rhythm.period_us > 0 && cause->rhythm.period_frames == 0)
        ps_buffer_format(&screen->line, " Periodic: every %.2f s.", cause->rhythm.period_us / 1e6);
    else if (cause->rhythm.period_us > 0)
        ps_buffer_format(&screen->line, " Periodic: every %.2f s (%.0f frames).",
                         cause->rhythm.period_us / 1e6, cause->rhythm.period_frames);
    else if (cause->episode_count == 1)
        ps_buffer_format(&screen->line, " It %s at %.1f s.", cause->frames == 1 ? "happened" : "began",
                         (double)cause->episodes[0].start_us / 1e6);
}

// Says what kind of work or wait it is, if that is known. A path makes a sleep or a yield plain enough.
static bool write_purpose(struct screen *screen, const struct ps_cause *cause, uint32_t thread)
{
    const enum ps_purpose purpose = ps_cause_purpose(screen->why, cause, thread);
    const struct ps_function_count count = ps_cause_count(cause, thread, PS_NO_ID);
    if (purpose <= PS_PURPOSE_YIELD || cause->kind == PS_CAUSE_NO_CPU)
        return false;
    // The name of the file or the peer, which follows, says more.
    const struct ps_outside_verdict outside = ps_outside_judge(&cause->outside, screen->why->log);
    if (purpose >= PS_PURPOSE_READ && purpose <= PS_PURPOSE_NETWORK && thread == ps_cause_end(cause) &&
        (outside.kind == PS_OUTSIDE_FILE || outside.kind == PS_OUTSIDE_PEER))
        return true;
    ps_table_paragraph(screen->table, "   %s is %s.", thread == PS_SUBJECT_THREAD ? "It" : "That thread",
                       ps_purpose_words(purpose, 2 * ps_active_samples(count) < ps_all_samples(count)));
    return true;
}

static void write_culprit(struct screen *screen, const struct ps_cause *cause)
{
    const struct ps_frame_log *log = screen->why->log;
    const char *evidence =
        cause->evidence == PS_EVIDENCE_OWNER ? "the recorded lock owner" : "inferred from timing";
    if (cause->via != PS_NO_ID)
        ps_table_paragraph(screen->table, "   Thread %" PRIu32 " holds that lock, and is waiting itself.",
                           ps_frame_log_thread(log, cause->via)->tid);
    ps_buffer_format(&screen->line, "   It waits for %s %" PRIu32,
                     cause->has_other_threads ? "threads like" : "thread",
                     ps_frame_log_thread(log, cause->thread)->tid);
    ps_why_add_thread_name(screen->why, cause, room(screen, strlen(evidence) + strlen(" (), , in")),
                           &screen->line);
    ps_buffer_format(&screen->line, ", %s%s", evidence, cause->culprit.path.depth ? ", in" : ".");
    end_sentence(screen);
    write_path(screen, &cause->culprit.path);
    write_purpose(screen, cause, PS_CULPRIT_THREAD);
}

// Says whether the program's own threads crowded the subject out.
static void write_rivals(struct screen *screen, const struct ps_cause *cause)
{
    const struct ps_rivals rivals = ps_cause_rivals(screen->why, cause);
    if (rivals.then >= rivals.usual + 1)
        ps_table_paragraph(screen->table,
                           "   The program's other threads wanted %.1f CPUs then, and usually want %.1f.",
                           rivals.then, rivals.usual);
    else
        ps_table_paragraph(screen->table,
                           "   Its own threads were no busier than usual: look at the machine's load.");
}

// Says what held the end of the critical path up from outside the process, if anything did.
static bool write_outside(struct screen *screen, const struct ps_cause *cause)
{
    const struct ps_outside_verdict verdict = ps_outside_judge(&cause->outside, screen->why->log);
    if (verdict.kind == PS_OUTSIDE_NONE)
        return false;
    ps_buffer_add_string(&screen->line, "   ");
    ps_outside_describe(&verdict, cause->evidence == PS_EVIDENCE_NONE ? "It" : "That thread", room(screen, 0),
                        &screen->line);
    end_line(screen);
    return true;
}

static const char *verb_of(const struct ps_cause *cause, struct ps_function_count count)
{
    if (cause->kind != PS_CAUSE_WAIT)
        return cause->kind == PS_CAUSE_WORK ? " works " : " queues ";
    if (3 * cause->spins > ps_all_samples(count))
        return 2 * ps_active_samples(count) > ps_all_samples(count) ? " spins " : " polls ";
    return " waits ";
}

static void write_details(struct screen *screen, const struct ps_cause *cause)
{
    const struct ps_function_count count = ps_cause_count(cause, PS_SUBJECT_THREAD, PS_NO_ID);
    const uint32_t function = cause->subject.function;
    ps_buffer_add_string(&screen->line, "   ");
    add_subject(screen);
    ps_buffer_add_string(&screen->line, verb_of(cause, count));
    add_time(screen, ps_ratio(cause->extra_us, cause->frames));
    if (function != PS_NO_ID && !ps_why_is_rare(screen->why, function))
        ps_buffer_add_string(&screen->line, " more.");
    else
        ps_buffer_add_string(&screen->line, cause->frames > 1 ? " each time." : ".");
    add_rhythm(screen, cause);
    end_sentence(screen);
    write_path(screen, &cause->subject.path);
    const bool is_known = write_purpose(screen, cause, PS_SUBJECT_THREAD);
    if (cause->evidence != PS_EVIDENCE_NONE && function == PS_NO_ID)
        ps_table_paragraph(screen->table, "   It is caught in many functions, and none of them is to blame.");
    if (cause->evidence != PS_EVIDENCE_NONE)
        write_culprit(screen, cause);
    if (write_outside(screen, cause) || cause->evidence != PS_EVIDENCE_NONE)
        return;
    if (cause->kind == PS_CAUSE_NO_CPU)
        write_rivals(screen, cause);
    else if (cause->kind == PS_CAUSE_WORK && count.samples[PS_QUEUED] > ps_all_samples(count) / 5)
        ps_table_paragraph(screen->table,
                           "   For %.0f%% of that time it was queued, because the CPUs were busy.",
                           ps_percent(count.samples[PS_QUEUED], ps_all_samples(count)));
    else if (cause->kind == PS_CAUSE_WAIT && !is_known &&
             2 * count.samples[PS_BLOCKED] < ps_all_samples(count) &&
             ps_overview_thread_count(screen->why->log->overview) > 1)
        ps_table_paragraph(screen->table, "   No lock owner was recorded, and no other thread stands out.");
}

static void write_rest(struct screen *screen, size_t shown)
{
    const struct ps_why *why = screen->why;
    const size_t hidden = why->cause_count - shown;
    double hidden_us = 0;
    for (size_t i = shown; i < why->cause_count; i++)
        hidden_us += why->causes[i].lost_us;
    const bool has_unexplained = why->unexplained_us >= 500 && why->unexplained_us >= why->lost_us / 100;
    const bool is_unseen = why->unseen_us > why->unexplained_us / 2 && !is_filtered(why);
    if (why->cause_count == 0 && is_unseen) {
        ps_table_paragraph(screen->table,
                           "The slow frames have too few samples to name a cause: the recorder was "
                           "held up too, so the whole machine may have been busy or paused.");
        return;
    }
    if (why->cause_count == 0) {
        ps_table_paragraph(screen->table,
                           "The slow frames have too few samples (%" PRIu64
                           ") to name a cause. Record for longer, "
                           "or more often, as with ps-record --hz 500.",
                           why->slow_samples);
        return;
    }
    if (hidden > 0)
        ps_buffer_format(&screen->line, "%zu more cause%s lost %.0f ms (see --top).%s", hidden,
                         ps_plural(hidden), hidden_us / 1000, has_unexplained ? " " : "");
    if (has_unexplained && is_unseen && hidden == 0)
        ps_buffer_format(&screen->line,
                         "%.0f ms is unexplained: the recorder was held up too, as on a busy machine.",
                         why->unexplained_us / 1000);
    else if (has_unexplained)
        ps_buffer_format(&screen->line, "%.0f ms had too few samples to explain.",
                         why->unexplained_us / 1000);
    if (screen->line.length > 0)
        end_sentence(screen);
}

static void write_cause(struct screen *screen, size_t rank)
{
    const struct ps_cause *cause = &screen->why->causes[rank];
    const struct ps_place *place = ps_cause_end_place(cause);
    const bool is_whole = write_title(screen, rank), is_detailed = rank < screen->detail.detailed_causes;
    const size_t most_callees = is_detailed ? 2 : !ps_why_description(screen->why, place->function).bytes;
    ps_why_write_descriptions(screen->why, place, !is_whole, most_callees, screen->table);
    if (is_detailed)
        write_details(screen, cause);
}

static void write_causes(struct screen *screen)
{
    const size_t shown = PS_MIN(screen->why->cause_count, screen->detail.causes);
    ps_table_gap(screen->table);
    for (size_t rank = 0; rank < shown; rank++)
        write_cause(screen, rank);
    write_rest(screen, shown);
}

void ps_why_write_cause(const struct ps_why *why, size_t rank, struct ps_table *table)
{
    struct screen screen = {why, table, .detail.detailed_causes = SIZE_MAX};
    write_cause(&screen, rank);
    ps_buffer_free(&screen.line);
}

// The whole screen

// Returns the function to look into for the worst cause that has one, or PS_NO_ID.
static uint32_t function_to_study(const struct ps_why *why)
{
    for (size_t i = 0; i < why->cause_count; i++)
        if (ps_cause_end_place(&why->causes[i])->function != PS_NO_ID)
            return ps_cause_end_place(&why->causes[i])->function;
    const struct ps_trend *trend = ps_why_worst_trend(why);
    return trend ? ps_why_last_own(why, &trend->parts[0].path) : PS_NO_ID;
}

static struct ps_table *write_screen(const struct ps_why *why, struct detail detail, struct ps_output *output)
{
    static const struct ps_column no_columns[] = {{NULL, NULL}};
    struct screen screen = {why, ps_table_start(output, &why->options.style, no_columns, 1),
                            .detail = detail};
    if (ps_overview_sample_count(why->log->overview) == 0)
        return screen.table;
    if (why->log->has_frames)
        write_summary(&screen);
    else
        write_summary_of_stalls(&screen);
    if (why->log->slow.frames > 0)
        write_causes(&screen);
    ps_why_write_trends(why, screen.table, detail.is_brief);
    const uint32_t busiest = ps_why_write_steady(why, screen.table, detail.steady_rows);
    ps_why_write_commands(why,
                          why->cause_count > 0 || ps_why_worst_trend(why) ? function_to_study(why) : busiest,
                          screen.table);
    ps_buffer_free(&screen.line);
    return screen.table;
}

// A screen is far less than the block that an output holds back, so a draft needs no file.
static bool fits(const struct ps_why *why, struct detail detail)
{
    struct ps_output draft = {.name = "draft", .descriptor = -1};
    struct ps_table *table = write_screen(why, detail, &draft);
    size_t lines = 0;
    for (size_t i = 0; i < draft.buffer.length; i++)
        lines += draft.buffer.bytes[i] == '\n';
    draft.buffer.length = 0;
    ps_table_finish(table, &(struct ps_error){0});
    ps_buffer_free(&draft.buffer);
    return lines <= SCREEN_LINES;
}

struct ps_table *ps_why_write_outline(const struct ps_why *why, size_t causes, struct ps_output *output)
{
    return write_screen(why, (struct detail){causes, 0, details[0].steady_rows, false}, output);
}

struct ps_table *ps_why_write_text(const struct ps_why *why, struct ps_output *output)
{
    const size_t top = (size_t)PS_MIN(why->options.style.top, SIZE_MAX);
    if (why->options.style.has_top)
        return write_screen(why, (struct detail){top, top, top, false}, output);
    size_t choice = 0;
    while (choice + 1 < PS_COUNT(details) && !fits(why, details[choice]))
        choice++;
    return write_screen(why, details[choice], output);
}
