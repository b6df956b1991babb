// Printing the frame times, the slow frames, and the functions that cost more in them.
#include "model.h"
#include "profstream/table/ranking.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>
#include <math.h>

enum { USUAL_FUNCTIONS = 10, LEAST_EXCESS_US = 5 };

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

static void write_counts(const struct ps_frames *frames, struct ps_table *table)
{
    const struct ps_frame_times *timing = &frames->timing;
    ps_table_member(
        table, "boundary",
        ps_cell_text(frames->boundary.query ? ps_query_label(frames->boundary.query) : (struct ps_text){0}));
    ps_table_member(table, "whole_frames", ps_cell_count(timing->whole));
    ps_table_member(table, "exact_frames", ps_cell_count(timing->exact));
    ps_table_member(table, "frame_call",
                    ps_cell_text(timing->call ? ps_text_of(timing->call) : (struct ps_text){0}));
    ps_table_member(table, "unseen_frames", ps_cell_count(timing->unseen));
    ps_table_member(table, "partial_frames", ps_cell_count(timing->partial));
    ps_table_member(table, "slow_frames", ps_cell_count(frames->slow.count));
    ps_table_member(table, "slower_than_ms", cell_ms(frames->threshold_us));
    ps_table_member(table, "start_up_ms", cell_ms((double)timing->start_up_us));
    ps_table_member(table, "exit_ms", cell_ms((double)timing->exit_us));
    ps_table_member(table, "tick_ms", cell_ms(timing->period_us));
}

static void write_times(const struct ps_frames *frames, struct ps_table *table)
{
    const struct ps_frame_times *timing = &frames->timing;
    struct ps_cell cells[PS_COUNT(time_columns)] = {0};
    if (timing->whole)
        cells[0] = cell_ms(ps_ratio((double)timing->whole_us, timing->whole));
    for (size_t i = 0; timing->whole && i < PS_PERCENTILES; i++)
        cells[i + 1] = cell_ms((double)frames->percentiles_us[i]);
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

static void show_frame(const struct ps_frames *frames, const struct ps_slow_frame *frame,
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
        ps_cell_text(is_blamed ? ps_label_table_text(frames->labels, frame->function) : (struct ps_text){0}),
    };
    show(table, cells);
    free(at_least);
}

static void write_slow_title(const struct ps_frames *frames, struct ps_table *table)
{
    const char *why = frames->options.has_threshold ? "" : " (see --slower-than)";
    const char *where = ps_frames_judges_work(frames) ? " outside the boundary" : "";
    const uint64_t count = frames->slow.count;
    ps_table_gap(table);
    if (count)
        ps_table_title(table, "%" PRIu64 " frame%s took longer than %.2f ms%s%s", count, ps_plural(count),
                       frames->threshold_us / 1000, where, why);
    else if (isfinite(frames->threshold_us))
        ps_table_paragraph(table, "No frame took longer than %.2f ms%s%s.", frames->threshold_us / 1000,
                           where, why);
}

static void show_frames(struct ps_frames *frames, uint64_t count, struct ps_table *table,
                        void (*show)(struct ps_table *, const struct ps_cell *))
{
    struct ps_slow_frame frame;
    ps_spool_rewind(&frames->slowest);
    while (frames->slowest.count < count && ps_spool_next_into(&frames->slowest, &frame, sizeof frame))
        show_frame(frames, &frame, table, show);
}

static void write_slow_frames(struct ps_frames *frames, struct ps_table *table)
{
    const uint64_t shown = PS_MIN(frames->slow.count, ps_frames_top(frames));
    write_slow_title(frames, table);
    if (ps_table_format_of(table) == PS_TABLE_TEXT)
        show_frames(frames, shown, table, ps_table_fit);
    if (shown)
        ps_table_headings(table, "where the extra time went");
    show_frames(frames, shown, table, ps_table_row);
    ps_table_left_out(table, frames->slow.count - shown);
}

// The functions

static struct ps_frame_cost per_frame(const struct ps_frame_group *group, uint32_t label)
{
    return (struct ps_frame_cost){ps_ratio(group->costs[label].self, group->count),
                                  ps_ratio(group->costs[label].inclusive, group->count)};
}

static struct ps_ranking rank_excess(const struct ps_frames *frames)
{
    struct ps_ranking ranking = {0};
    for (uint32_t label = 0; frames->slow.count && label < ps_label_table_count(frames->labels); label++) {
        const double us = per_frame(&frames->slow, label).self - per_frame(&frames->ordinary, label).self;
        if (us >= LEAST_EXCESS_US)
            ps_ranking_add(&ranking, (struct ps_ranked){0, (uint64_t)fmin(us, 0x1p63),
                                                        ps_label_table_text(frames->labels, label), label});
    }
    ps_ranking_sort(&ranking);
    return ranking;
}

static void fill_excess(const struct ps_frames *frames, const struct ps_ranked *row, struct ps_cell *cells)
{
    const struct ps_frame_cost slow = per_frame(&frames->slow, row->id);
    const struct ps_frame_cost ordinary = per_frame(&frames->ordinary, row->id);
    cells[0] = cell_ms(slow.self - ordinary.self);
    cells[1] = cell_ms(slow.self);
    cells[2] = ps_cell_if(frames->ordinary.count > 0, cell_ms(ordinary.self));
    cells[3] = cell_ms(slow.inclusive - ordinary.inclusive);
    cells[4] = ps_cell_text(row->name);
}

static void write_excess(const struct ps_frames *frames, struct ps_table *table)
{
    struct ps_ranking ranking = rank_excess(frames);
    const uint64_t shown = PS_MIN(ranking.count, ps_table_top(&frames->options.style, USUAL_FUNCTIONS));
    struct ps_table *aside = ps_table_aside(table, excess_columns, PS_COUNT(excess_columns));
    struct ps_cell cells[PS_COUNT(excess_columns)];
    for (size_t i = 0; i < shown; i++) {
        fill_excess(frames, &ranking.rows[i], cells);
        ps_table_fit(aside, cells);
    }
    if (ranking.count) {
        ps_table_gap(aside);
        ps_table_title(aside, "What costs more in slow frames than in ordinary ones, in ms per frame");
        ps_table_headings(aside, "function, with its calls out");
    }
    ps_table_open_list(aside, "excess");
    for (size_t i = 0; i < shown; i++) {
        fill_excess(frames, &ranking.rows[i], cells);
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
static void write_boundary(const struct ps_frames *frames, struct ps_table *table)
{
    const struct ps_span span = ps_overview_span(frames->overview);
    char *caveat = ps_frames_describe_boundary(frames);
    ps_table_line(table, "Ticks    %" PRIu64 " in %.2f s", span.ticks, (double)span.us / 1e6);
    ps_table_line(table, "Frames   %" PRIu64 ", by --boundary, numbered from 0",
                  frames->boundary.calls.count);
    ps_table_fact(table, "Note", "%s", caveat);
    free(caveat);
}

static void write_text(struct ps_frames *frames, struct ps_table *table, const struct ps_error *error)
{
    if (frames->boundary.query)
        write_boundary(frames, table);
    else
        ps_overview_write(frames->overview, table, error);
    write_slow_frames(frames, table);
    write_excess(frames, table);
    write_times(frames, table);
    ps_table_gap(table);
    if (frames->timing.start_up_us)
        ps_table_paragraph(table, "Not counted: %.2f ms of start-up.",
                           (double)frames->timing.start_up_us / 1000);
    if (frames->timing.exit_us)
        ps_table_paragraph(table, "Not counted: %.2f ms in the frame in which the program ended.",
                           (double)frames->timing.exit_us / 1000);
    if (frames->slow.count && ps_overview_thread_count(frames->overview) > 1)
        ps_table_paragraph(table, "For what the other threads did meanwhile, add: --select | ps-tick");
}

static void write_data(struct ps_frames *frames, struct ps_table *table, const struct ps_error *error)
{
    ps_overview_write(frames->overview, table, error);
    write_counts(frames, table);
    write_times(frames, table);
    write_excess(frames, table);
    write_slow_frames(frames, table);
    if (frames->slow_partial)
        ps_warn(error,
                "the ms of %" PRIu64 " slow frame%s is a lower bound, since its start or end was not seen",
                frames->slow_partial, ps_plural(frames->slow_partial));
}

bool ps_frames_write(struct ps_frames *frames, struct ps_output *output, struct ps_error *error)
{
    const struct ps_column columns[] = {
        {NULL, frames->timing.captures > 1 ? "capture" : NULL},
        {"frame", "frame"},
        {"start_ms", "start ms"},
        {"ms", "ms"},
        {"samples", "samples"},
        {NULL, "% there"},
        {"function", ""},
    };
    struct ps_table *table = ps_table_start(output, &frames->options.style, columns, PS_COUNT(columns));
    if (ps_table_format_of(table) != PS_TABLE_TEXT)
        write_data(frames, table, error);
    else if (ps_overview_sample_count(frames->overview) > 0)
        write_text(frames, table, error);
    return ps_table_finish(table, error) && ps_spool_check(&frames->slowest, error);
}
