// Printing the frame times, the slow frames, and the functions that cost more in them.
#include "blame.h"

#include "profstream/base/alloc.h"
#include "profstream/base/sorter.h"
#include "profstream/table/ranking.h"
#include "profstream/views/frames/frames.h"

#include <inttypes.h>
#include <math.h>

enum { USUAL_FRAMES = 25, USUAL_FUNCTIONS = 10, LEAST_EXCESS_US = 5 };
enum { SORTED_AT_ONCE = 1 << 17 }; // slow frames, which take 16 MB to sort

struct report {
    struct ps_frame_log *log;
    const struct ps_table_style *style;
    struct ps_sorter *sorter;
    struct ps_spool slowest; // each a struct ps_blamed_frame, slowest first; as many as are shown
    uint64_t partial_frames; // of the slow ones
};

static const struct ps_column time_columns[] = {
    {"mean_ms", "mean"}, {"p50_ms", "median"}, {"p90_ms", "90%"}, {"p95_ms", "95%"},
    {"p99_ms", "99%"},   {"max_ms", "worst"},  {NULL, NULL},
};

static const struct ps_column excess_columns[] = {
    {"excess_ms", "excess"},
    {"slow_ms", "slow"},
    {"ordinary_ms", "ordinary"},
    {"inclusive_excess_ms", "with callees"},
    {"function", ""},
};

static struct ps_cell cell_ms(double us)
{
    return ps_cell_real(us / 1000);
}

// In text, a row of `aside`; in JSON, members of the open object.
static void put_cells(struct ps_table *aside, const struct ps_column *columns, const struct ps_cell *cells,
                      size_t count)
{
    if (ps_table_format_of(aside) == PS_TABLE_TEXT)
        ps_table_row(aside, cells);
    for (size_t i = 0; i < count; i++)
        if (columns[i].name)
            ps_table_member(aside, columns[i].name, cells[i]);
}

static void write_counts(const struct ps_frame_log *log, struct ps_table *table)
{
    const struct ps_frame_times *timing = &log->timing;
    ps_table_member(
        table, "boundary",
        ps_cell_text(log->boundary.query ? ps_query_label(log->boundary.query) : (struct ps_text){0}));
    ps_table_member(table, "whole_frames", ps_cell_count(timing->whole));
    ps_table_member(table, "exact_frames", ps_cell_count(timing->exact));
    ps_table_member(table, "frame_call",
                    ps_cell_text(log->call ? ps_text_of(log->call) : (struct ps_text){0}));
    ps_table_member(table, "unseen_frames", ps_cell_count(timing->unseen));
    ps_table_member(table, "partial_frames", ps_cell_count(timing->partial));
    ps_table_member(table, "slow_frames", ps_cell_count(log->slow.frames));
    ps_table_member(table, "slower_than_ms", cell_ms(log->threshold_us));
    ps_table_member(table, "start_up_ms", cell_ms((double)log->start_up_us));
    ps_table_member(table, "exit_ms", cell_ms((double)log->exit_us));
    ps_table_member(table, "idle_ms", cell_ms((double)log->idle_us));
    ps_table_member(table, "tick_ms", cell_ms(timing->period_us));
}

static void write_times(const struct ps_frame_log *log, struct ps_table *table)
{
    const struct ps_frame_times *timing = &log->timing;
    struct ps_cell cells[PS_COUNT(time_columns)] = {0};
    if (timing->whole)
        cells[0] = cell_ms(ps_ratio((double)timing->whole_us, timing->whole));
    for (size_t i = 0; timing->whole && i < PS_PERCENTILES; i++)
        cells[i + 1] = cell_ms((double)log->percentiles_us[i]);
    struct ps_table *aside = ps_table_aside(table, time_columns, PS_COUNT(time_columns));
    ps_table_gap(aside);
    if (ps_frame_times_are_exact(timing))
        ps_table_title(aside, "Exact times of %" PRIu64 " whole frame%s, in ms", timing->whole,
                       ps_plural(timing->whole));
    else
        ps_table_title(aside, "Times of %" PRIu64 " whole frame%s, in ms, accurate to one tick (%.2f ms)",
                       timing->whole, ps_plural(timing->whole), timing->period_us / 1000);
    ps_table_fit(aside, cells);
    ps_table_headings(aside, "");
    put_cells(aside, time_columns, cells, PS_COUNT(cells));
    if (timing->unseen)
        ps_table_paragraph(aside,
                           "  %" PRIu64 " of them passed between two ticks, and share that time equally.",
                           timing->unseen);
    ps_table_end_aside(aside);
}

// The slow frames

static void show_frame(const struct ps_frame_log *log, const struct ps_blamed_frame *frame,
                       struct ps_table *table, void (*show)(struct ps_table *, const struct ps_cell *))
{
    const bool is_blamed = frame->function != PS_NO_ID;
    const bool is_marked = frame->is_partial && ps_table_format_of(table) == PS_TABLE_TEXT;
    char *at_least = is_marked ? ps_format(">=%.2f", (double)frame->us / 1000) : NULL;
    const struct ps_cell cells[] = {
        ps_cell_count(frame->capture),
        ps_cell_count(frame->number),
        cell_ms((double)frame->start_us),
        at_least ? ps_cell_text(ps_text_of(at_least)) : cell_ms((double)frame->us),
        ps_cell_count(frame->samples),
        ps_cell_if(is_blamed, ps_cell_real(frame->percent)),
        ps_cell_text(is_blamed ? ps_label_table_text(log->labels, frame->function) : (struct ps_text){0}),
    };
    show(table, cells);
    free(at_least);
}

static void write_slow_title(const struct ps_frame_log *log, struct ps_table *table)
{
    const char *why = log->options.has_threshold ? "" : " (see --slower-than)";
    const char *where = ps_boundary_judges_work(&log->boundary) ? " outside the boundary" : "";
    const uint64_t count = log->slow.frames;
    ps_table_gap(table);
    if (count)
        ps_table_title(table, "%" PRIu64 " frame%s took longer than %.2f ms%s%s", count, ps_plural(count),
                       log->threshold_us / 1000, where, why);
    else if (isfinite(log->threshold_us))
        ps_table_paragraph(table, "No frame took longer than %.2f ms%s%s.", log->threshold_us / 1000, where,
                           why);
}

static void sort_frame(void *context, const struct ps_blamed_frame *frame)
{
    struct report *report = context;
    ps_sorter_add(report->sorter, frame);
    report->partial_frames += frame->is_partial;
}

static bool read_key(const void *item, size_t index, uint64_t *part)
{
    const struct ps_blamed_frame *frame = item;
    const uint64_t key[] = {~frame->us, frame->axis_us, frame->number};
    *part = key[index];
    return index + 1 < PS_COUNT(key);
}

static bool find_slowest(struct report *report, struct ps_error *error)
{
    report->sorter = ps_sorter_create((struct ps_sorter_options){
        sizeof(struct ps_blamed_frame), read_key, ps_table_top(report->style, USUAL_FRAMES), SORTED_AT_ONCE});
    const bool ok = ps_frames_blame(report->log, sort_frame, report, error);
    ps_sorter_finish(report->sorter, &report->slowest);
    return ok && ps_spool_check(&report->slowest, error);
}

static void show_frames(struct report *report, uint64_t count, struct ps_table *table,
                        void (*show)(struct ps_table *, const struct ps_cell *))
{
    struct ps_blamed_frame frame;
    ps_spool_rewind(&report->slowest);
    while (report->slowest.count < count && ps_spool_next_into(&report->slowest, &frame, sizeof frame))
        show_frame(report->log, &frame, table, show);
}

static void write_slow_frames(struct report *report, struct ps_table *table)
{
    const struct ps_frame_log *log = report->log;
    const uint64_t shown = PS_MIN(log->slow.frames, ps_table_top(report->style, USUAL_FRAMES));
    write_slow_title(log, table);
    if (ps_table_format_of(table) == PS_TABLE_TEXT)
        show_frames(report, shown, table, ps_table_fit);
    if (shown)
        ps_table_headings(table, "where the extra time went");
    show_frames(report, shown, table, ps_table_row);
    ps_table_left_out(table, log->slow.frames - shown);
}

// The functions

// Microseconds of the subject thread. `self` is as the innermost function, with its calls out of the program.
struct cost {
    double self, inclusive;
};

static struct cost per_frame(const struct ps_frame_log *log, enum ps_frame_sort sort, uint32_t label,
                             uint32_t no_caller)
{
    const uint64_t frames = sort == PS_SLOW ? log->slow.frames : log->ordinary.frames;
    const struct ps_function_count count =
        ps_call_tree_count(&log->tree, sort, PS_SUBJECT_THREAD, label == no_caller ? PS_NO_ID : label);
    return (struct cost){ps_ratio(count.self_us, frames),
                         ps_ratio(label == no_caller ? count.self_us : count.us, frames)};
}

static struct ps_ranking rank_excess(const struct ps_frame_log *log)
{
    struct ps_ranking ranking = {0};
    const uint32_t no_caller = ps_frames_no_caller(log);
    for (uint32_t label = 0; log->slow.frames && label < ps_label_table_count(log->labels); label++) {
        const double us = per_frame(log, PS_SLOW, label, no_caller).self -
                          per_frame(log, PS_ORDINARY, label, no_caller).self;
        if (us >= LEAST_EXCESS_US)
            ps_ranking_add(&ranking, (struct ps_ranked){0, (uint64_t)fmin(us, 0x1p63),
                                                        ps_label_table_text(log->labels, label), label});
    }
    ps_ranking_sort(&ranking);
    return ranking;
}

static void fill_excess(const struct ps_frame_log *log, const struct ps_ranked *row, struct ps_cell *cells)
{
    const struct cost slow = per_frame(log, PS_SLOW, row->id, ps_frames_no_caller(log));
    const struct cost ordinary = per_frame(log, PS_ORDINARY, row->id, ps_frames_no_caller(log));
    cells[0] = cell_ms(slow.self - ordinary.self);
    cells[1] = cell_ms(slow.self);
    cells[2] = ps_cell_if(log->ordinary.frames > 0, cell_ms(ordinary.self));
    cells[3] = cell_ms(slow.inclusive - ordinary.inclusive);
    cells[4] = ps_cell_text(row->name);
}

static void write_excess(const struct ps_frame_log *log, const struct ps_table_style *style,
                         struct ps_table *table)
{
    struct ps_ranking ranking = rank_excess(log);
    const uint64_t shown = PS_MIN(ranking.count, ps_table_top(style, USUAL_FUNCTIONS));
    struct ps_table *aside = ps_table_aside(table, excess_columns, PS_COUNT(excess_columns));
    struct ps_cell cells[PS_COUNT(excess_columns)];
    for (size_t i = 0; i < shown; i++) {
        fill_excess(log, &ranking.rows[i], cells);
        ps_table_fit(aside, cells);
    }
    if (ranking.count) {
        ps_table_gap(aside);
        ps_table_title(aside, "What costs more in slow frames than in ordinary ones, in ms per frame");
        ps_table_headings(aside, "function, with its calls out");
    }
    ps_table_open_list(aside, "excess");
    for (size_t i = 0; i < shown; i++) {
        fill_excess(log, &ranking.rows[i], cells);
        ps_table_open_object(aside, NULL);
        put_cells(aside, excess_columns, cells, PS_COUNT(cells));
        ps_table_close_object(aside);
    }
    ps_table_close_list(aside);
    ps_table_left_out(aside, ranking.count - shown);
    ps_table_end_aside(aside);
    free(ranking.rows);
}

// The report

// In place of the overview, whose frames are those of the frame field.
static void write_boundary(const struct ps_frame_log *log, struct ps_table *table)
{
    const struct ps_span span = ps_overview_span(log->overview);
    char *caveat = ps_frame_log_describe_boundary(log);
    ps_table_line(table, "Ticks    %" PRIu64 " in %.2f s", span.ticks, (double)span.us / 1e6);
    ps_table_line(table, "Frames   %" PRIu64 ", by --boundary, numbered from 0", log->boundary.calls.count);
    ps_table_fact(table, "Note", "%s", caveat);
    free(caveat);
}

static void write_text(struct report *report, struct ps_table *table, const struct ps_error *error)
{
    const struct ps_frame_log *log = report->log;
    if (log->boundary.query)
        write_boundary(log, table);
    else
        ps_overview_write(log->overview, table, error);
    write_slow_frames(report, table);
    write_excess(log, report->style, table);
    write_times(log, table);
    ps_table_gap(table);
    if (log->start_up_us)
        ps_table_paragraph(table, "Not counted: %.2f ms of start-up.", (double)log->start_up_us / 1000);
    if (log->idle_us)
        ps_table_paragraph(table, "Not counted: %.2f ms in which it was idle or hidden.",
                           (double)log->idle_us / 1000);
    if (log->exit_us)
        ps_table_paragraph(table, "Not counted: %.2f ms in the frame in which the program ended.",
                           (double)log->exit_us / 1000);
    if (log->slow.frames && ps_overview_thread_count(log->overview) > 1)
        ps_table_paragraph(table, "For what the other threads did meanwhile, add: --select | ps-tick");
}

static void write_data(struct report *report, struct ps_table *table, const struct ps_error *error)
{
    const struct ps_frame_log *log = report->log;
    ps_overview_write(log->overview, table, error);
    write_counts(log, table);
    write_times(log, table);
    write_excess(log, report->style, table);
    write_slow_frames(report, table);
    if (report->partial_frames)
        ps_warn(error,
                "the ms of %" PRIu64 " slow frame%s is a lower bound, since its start or end was not seen",
                report->partial_frames, ps_plural(report->partial_frames));
}

bool ps_frames_write(struct ps_frame_log *log, const struct ps_table_style *style, struct ps_output *output,
                     struct ps_error *error)
{
    const struct ps_column columns[] = {
        {NULL, log->timing.captures > 1 ? "capture" : NULL},
        {"frame", "frame"},
        {"start_ms", "start ms"},
        {"ms", "ms"},
        {"samples", "samples"},
        {NULL, "% there"},
        {"function", ""},
    };
    struct report report = {log, .style = style};
    bool ok = find_slowest(&report, error);
    if (ok) {
        struct ps_table *table = ps_table_start(output, style, columns, PS_COUNT(columns));
        if (ps_table_format_of(table) != PS_TABLE_TEXT)
            write_data(&report, table, error);
        else if (ps_overview_sample_count(log->overview) > 0)
            write_text(&report, table, error);
        ok = ps_table_finish(table, error) && ps_spool_check(&report.slowest, error);
    }
    ps_spool_free(&report.slowest);
    return ok;
}
