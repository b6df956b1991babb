// The screen: the frame rate, the causes, the steady cost, and what to run next.
#include "model.h"

#include "profstream/base/alloc.h"
#include "profstream/table/shorten.h"

#include <inttypes.h>
#include <math.h>

// The screen has 30 lines. The causes get what is left by the summary, the steady cost and the commands.
enum { CAUSE_LINES = 16, USUAL_CAUSES = 5, USUAL_PARTS = 3, MORE_PARTS = 6, LEAST_STEADY_SAMPLES = 30 };

enum { COARSE_TICK_US = 12000 };

struct screen {
    const struct ps_why *why;
    struct ps_table *table;
    struct ps_buffer line;
    size_t width;
};

// Returns the columns that are left on the present line, less `needed`.
static size_t room(const struct screen *screen, size_t needed)
{
    enum { LEAST_ROOM = 12 };
    const size_t taken = ps_text_columns(ps_buffer_text(&screen->line)) + needed;
    return PS_MAX(screen->width, taken + LEAST_ROOM) - taken;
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
    const struct {
        uint64_t us;
        const char *what;
    } parts[] = {
        {log->start_up_us, "of start-up"}, {log->idle_us, "idle or hidden"}, {log->exit_us, "on exit"}};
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
        ps_buffer_add_string(&screen->line, "This is a selection of slow frames. ");
    else if (log->drawn_us > 0)
        ps_buffer_format(&screen->line, "%" PRIu64 " frame%s in %.1f s, %.0f a second. ", log->drawn_frames,
                         ps_plural(log->drawn_frames), (double)log->drawn_us / 1e6,
                         ps_ratio(1e6 * (double)log->drawn_frames, log->drawn_us));
    if (screen->line.length > 0) {
        ps_buffer_format(&screen->line, "An ordinary frame takes %.1f ms.", log->ordinary_us / 1000);
        end_sentence(screen);
    }
    if (log->slow.frames > 0)
        ps_table_paragraph(screen->table,
                           "%" PRIu64
                           " stutter%s (frames over %.0f ms) lost %.0f ms. The worst frame took %.0f ms.",
                           log->slow.frames, ps_plural(log->slow.frames), log->threshold_us / 1000,
                           why->lost_us / 1000, why->worst_us / 1000);
    else
        ps_table_paragraph(screen->table,
                           "No stutter: the worst frame took %.0f ms, and --slower-than is %.0f ms.",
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

static void write_title(struct screen *screen, size_t rank)
{
    static const char *const states[] = {
        [PS_CAUSE_WORK] = "working", [PS_CAUSE_WAIT] = "waiting", [PS_CAUSE_NO_CPU] = "ready but no CPU"};
    const struct ps_cause *cause = &screen->why->causes[rank];
    ps_buffer_format(&screen->line, "%zu. %" PRIu64 " frame%s, %.0f ms lost: ", rank + 1, cause->frames,
                     ps_plural(cause->frames), cause->lost_us / 1000);
    ps_buffer_add_string(&screen->line, states[cause->key.kind]);
    if (cause->function != PS_NO_ID) {
        ps_buffer_add_string(&screen->line, " in ");
        ps_why_add_name(screen->why, cause->function, room(screen, strlen("== ")), &screen->line);
    }
    ps_table_title(screen->table, "%s", ps_buffer_string(&screen->line));
    screen->line.length = 0;
}

static void add_rhythm(struct screen *screen, const struct ps_cause *cause)
{
    if (cause->period_us > 0 && cause->keeps_frame_count)
        ps_buffer_format(&screen->line, " Periodic: every %.0f frames (%.2f s).", cause->period_frames,
                         cause->period_us / 1e6);
    else if (cause->period_us > 0 && cause->period_frames == 0)
        ps_buffer_format(&screen->line, " Periodic: every %.2f s.", cause->period_us / 1e6);
    else if (cause->period_us > 0)
        ps_buffer_format(&screen->line, " Periodic: every %.2f s (%.0f frames).", cause->period_us / 1e6,
                         cause->period_frames);
    else if (cause->episode_count == 1)
        ps_buffer_format(&screen->line, " It %s at %.1f s.", cause->frames == 1 ? "happened" : "began",
                         (double)cause->episodes[0].start_us / 1e6);
}

static void write_partner(struct screen *screen, const struct ps_partner *partner)
{
    const struct ps_thread_info *thread = ps_frame_log_thread(screen->why->log, partner->thread);
    const bool is_owner = partner->evidence == PS_PARTNER_OWNER;
    const char *evidence = is_owner ? "the recorded lock owner" : "inferred from timing";
    ps_buffer_format(&screen->line, "   It waits for %s %" PRIu32,
                     partner->has_others ? "threads like" : "thread", thread->tid);
    ps_why_add_thread_name(screen->why, partner, room(screen, strlen(evidence) + strlen(" (), , in")),
                           &screen->line);
    ps_buffer_format(&screen->line, ", %s%s", evidence, partner->path.depth ? ", in" : ".");
    end_sentence(screen);
    write_path(screen, &partner->path);
}

// Says whether the program's own threads crowded the subject out.
static void write_rivals(struct screen *screen, const struct ps_cause *cause)
{
    const struct ps_rivals rivals = ps_why_rivals(screen->why, cause);
    if (rivals.then >= rivals.usual + 1)
        ps_table_paragraph(screen->table,
                           "   The program's other threads wanted %.1f CPUs then, and usually want %.1f.",
                           rivals.then, rivals.usual);
    else
        ps_table_paragraph(screen->table,
                           "   Its own threads were no busier than usual: look at the machine's load.");
}

static bool has_long_queue(const struct ps_cause *cause)
{
    const struct ps_function_count count = ps_why_subject(&cause->counts, PS_NO_ID);
    return cause->key.kind == PS_CAUSE_WORK && count.samples[PS_QUEUED] > ps_all_samples(count) / 5;
}

static bool lacks_partner(const struct ps_why *why, const struct ps_cause *cause)
{
    const struct ps_function_count count = ps_why_subject(&cause->counts, PS_NO_ID);
    return cause->partner.evidence == PS_PARTNER_NONE &&
           count.samples[PS_WAITING] > count.samples[PS_BLOCKED] &&
           ps_overview_thread_count(why->log->overview) > 1;
}

static size_t detail_lines(const struct ps_why *why, const struct ps_cause *cause)
{
    const bool has_remark =
        cause->key.kind == PS_CAUSE_NO_CPU || has_long_queue(cause) || lacks_partner(why, cause);
    return 1U + (cause->path.depth > 0) + has_remark + (cause->partner.evidence == PS_PARTNER_NONE ? 0U : 2U);
}

static void write_details(struct screen *screen, const struct ps_cause *cause)
{
    static const char *const verbs[] = {
        [PS_CAUSE_WORK] = " works ", [PS_CAUSE_WAIT] = " waits ", [PS_CAUSE_NO_CPU] = " queues "};
    ps_buffer_add_string(&screen->line, "   ");
    add_subject(screen);
    ps_buffer_add_string(&screen->line, verbs[cause->key.kind]);
    add_time(screen, ps_ratio(cause->extra_us, cause->frames));
    if (cause->function != PS_NO_ID && !ps_why_is_rare(screen->why, cause->function))
        ps_buffer_add_string(&screen->line, " more.");
    else
        ps_buffer_add_string(&screen->line, cause->frames > 1 ? " each time." : ".");
    add_rhythm(screen, cause);
    end_sentence(screen);
    write_path(screen, &cause->path);
    const struct ps_function_count count = ps_why_subject(&cause->counts, PS_NO_ID);
    if (cause->partner.evidence != PS_PARTNER_NONE)
        write_partner(screen, &cause->partner);
    else if (lacks_partner(screen->why, cause))
        ps_table_paragraph(screen->table, "   No lock owner was recorded, and no other thread stands out.");
    else if (cause->key.kind == PS_CAUSE_NO_CPU)
        write_rivals(screen, cause);
    else if (has_long_queue(cause))
        ps_table_paragraph(screen->table,
                           "   For %.0f%% of that time it was queued, because the CPUs were busy.",
                           ps_percent(count.samples[PS_QUEUED], ps_all_samples(count)));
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

// Unless --top asks for more, causes lose their details once the screen is full. Returns the lines taken.
static size_t write_causes(struct screen *screen)
{
    const struct ps_why *why = screen->why;
    const bool is_limited = !why->options.style.has_top;
    const uint64_t top = PS_MIN(why->cause_count, ps_table_top(&why->options.style, USUAL_CAUSES));
    size_t lines = 1, shown = 0;
    bool has_details = true;
    ps_table_gap(screen->table);
    for (; shown < top && (!is_limited || lines < CAUSE_LINES); shown++) {
        const size_t details = detail_lines(why, &why->causes[shown]);
        const size_t next_title = shown + 1 < top;
        has_details &= !is_limited || lines + 1 + details + next_title <= CAUSE_LINES;
        write_title(screen, shown);
        if (has_details)
            write_details(screen, &why->causes[shown]);
        lines += has_details ? 1 + details : 1;
    }
    write_rest(screen, shown);
    return lines;
}

// The steady cost

// Returns the first function of the busiest row that is no wait, or PS_NO_ID.
static uint32_t write_rows(struct screen *screen, struct ps_steady *rows, size_t count)
{
    const struct ps_why *why = screen->why;
    uint32_t busiest = PS_NO_ID;
    for (size_t i = 0; i < count; i++) {
        const struct ps_steady *row = &rows[i];
        const uint64_t all =
            ps_all_samples(ps_stack_counts_get(&why->log->ordinary.counts, row->thread, PS_NO_ID));
        const struct ps_thread_info *thread = ps_frame_log_thread(why->log, row->thread);
        if (why->log->has_frames)
            ps_buffer_format(&screen->line, "%7.1f ms %3.0f%%  %s",
                             ps_why_ordinary_us(why, row->samples) / 1000, ps_percent(row->samples, all),
                             row->activity == PS_WAITING ? "waits in " : "");
        else if (thread->is_main)
            ps_buffer_format(&screen->line, "%6.0f%%  %-7s  ", ps_percent(row->samples, all), "main");
        else
            ps_buffer_format(&screen->line, "%6.0f%%  %-7" PRIu32 "  ", ps_percent(row->samples, all),
                             thread->tid);
        if (row->activity == PS_QUEUED)
            ps_buffer_add_string(&screen->line, "is ready, but has no CPU");
        ps_why_add_path(why, &row->path, room(screen, 0), &screen->line);
        end_line(screen);
        if (busiest == PS_NO_ID && row->activity == PS_RUNNING)
            busiest = row->path.labels[why->log->has_frames ? 0 : row->path.depth - 1];
    }
    free(rows);
    return busiest;
}

static uint32_t write_steady(struct screen *screen, size_t most)
{
    const struct ps_why *why = screen->why;
    const uint64_t samples = ps_all_samples(ps_why_subject(&why->log->ordinary.counts, PS_NO_ID));
    ps_table_gap(screen->table);
    if (samples < LEAST_STEADY_SAMPLES) {
        ps_table_paragraph(screen->table,
                           "The ordinary frames have too few samples (%" PRIu64 ") to show their cost.",
                           samples);
        return PS_NO_ID;
    }
    size_t count;
    struct ps_steady *rows = ps_why_frame_parts(why, most, &count);
    ps_table_title(screen->table, "Steady cost: where an ordinary frame goes");
    return write_rows(screen, rows, count);
}

// Returns the hottest function, or PS_NO_ID. Each of the two tables has at most `usual_rows`.
static uint32_t write_steady_without_frames(struct screen *screen, size_t usual_rows)
{
    const struct ps_why *why = screen->why;
    const struct ps_span span = ps_overview_span(why->log->overview);
    ps_table_gap(screen->table);
    if (span.ticks_present < LEAST_STEADY_SAMPLES)
        ps_table_paragraph(screen->table, "%" PRIu64 " tick%s too few to trust what follows.",
                           span.ticks_present, span.ticks_present == 1 ? " is" : "s are");
    const size_t most = (size_t)PS_MIN(ps_table_top(&why->options.style, usual_rows), SIZE_MAX);
    size_t count;
    struct ps_steady *rows = ps_why_hot_paths(why, most, &count);
    if (count > 0)
        ps_table_title(screen->table, "Steady cost: hot paths, as a share of their thread's time");
    const uint32_t hottest = write_rows(screen, rows, count);
    if (ps_why_has_stalls(why))
        return hottest;
    rows = ps_why_blocked_paths(why, most, &count);
    ps_table_gap(screen->table);
    if (count > 0)
        ps_table_title(screen->table, "Blocked paths, without the threads that mostly idle");
    write_rows(screen, rows, count);
    return hottest;
}

// Returns the function to look into for the worst cause that has one, or PS_NO_ID.
static uint32_t function_to_study(const struct ps_why *why)
{
    for (size_t i = 0; i < why->cause_count; i++) {
        const struct ps_path *path = &why->causes[i].partner.path;
        for (size_t k = path->depth; k-- > 0;)
            if (ps_why_is_own(why, path->labels[k]))
                return path->labels[k];
        if (why->causes[i].function != PS_NO_ID)
            return why->causes[i].function;
    }
    return PS_NO_ID;
}

void ps_why_write_text(const struct ps_why *why, struct ps_table *table)
{
    struct screen screen = {.why = why, .table = table, .width = ps_table_width(table)};
    const bool has_frames = why->log->has_frames, has_stutters = why->log->slow.frames > 0;
    if (has_frames)
        write_summary(&screen);
    else
        write_summary_of_stalls(&screen);
    const size_t lines = has_stutters ? write_causes(&screen) : 0;
    const size_t parts = PS_MIN(USUAL_PARTS + CAUSE_LINES - PS_MIN(lines, CAUSE_LINES), MORE_PARTS);
    const uint32_t busiest = has_frames
                                 ? write_steady(&screen, (size_t)ps_table_top(&why->options.style, parts))
                                 : write_steady_without_frames(&screen, parts);
    ps_why_write_commands(why, has_stutters ? function_to_study(why) : busiest, table);
    ps_buffer_free(&screen.line);
}
