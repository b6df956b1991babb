// Ranking each thread's functions by how much more common they are in slow frames than in ordinary ones.
#include "profstream/views/tick/tick.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>

enum { USUAL_TOP = 12, LEAST_TEXT_POINTS = 5 };

// The columns of the other views come first, in their order.
static const struct ps_column data_columns[] = {
    {"view", NULL},           {"subject_ticks", NULL}, {"tid", NULL},   {"seen", NULL},
    {"ticks", NULL},          {"subject", NULL},       {"state", NULL}, {"ordinary_seen", NULL},
    {"ordinary_ticks", NULL}, {"difference", NULL},
};

static const struct ps_column text_columns[] = {
    {NULL, "difference"}, {NULL, "slow %"}, {NULL, "ordinary %"}, {NULL, "thread"}, {NULL, ""},
};

struct row {
    uint32_t tid;
    struct ps_text function;
    uint64_t seen, ticks, ordinary_seen, ordinary_ticks;
    double points, depth;
};

static uint64_t samples_of(const struct ps_frame_log *log, enum ps_frame_sort sort, uint32_t thread,
                           uint32_t label)
{
    return ps_all_samples(ps_call_tree_count(&log->tree, sort, thread, label));
}

// Of functions that differ equally, the deeper says more.
static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    if (a->points != b->points)
        return PS_COMPARE(b->points, a->points);
    if (a->tid != b->tid)
        return PS_COMPARE(a->tid, b->tid);
    return a->depth != b->depth ? PS_COMPARE(b->depth, a->depth) : ps_text_compare(a->function, b->function);
}

// Shares are of the subject's ticks, so a thread that exists only during slow frames ranks high too.
static struct row *rank(const struct ps_frame_log *log, double least_points, size_t *count)
{
    const uint64_t slow_ticks = samples_of(log, PS_SLOW, PS_SUBJECT_THREAD, PS_NO_ID);
    const uint64_t ordinary_ticks = samples_of(log, PS_ORDINARY, PS_SUBJECT_THREAD, PS_NO_ID);
    struct row *rows = NULL;
    size_t capacity = 0;
    *count = 0;
    for (uint32_t id = 0; id < log->tree.function_count; id++) {
        const struct ps_call_function *function = ps_call_tree_function(&log->tree, id);
        const struct ps_function_count slow = function->in[PS_SLOW];
        if (function->label == PS_NO_ID || ps_all_samples(slow) == 0)
            continue;
        struct row row = {.tid = ps_frame_log_thread(log, function->thread)->tid,
                          .function = ps_label_table_text(log->labels, function->label),
                          .seen = samples_of(log, PS_SLOW, function->thread, PS_NO_ID),
                          .ticks = ps_all_samples(slow),
                          .ordinary_seen = samples_of(log, PS_ORDINARY, function->thread, PS_NO_ID),
                          .ordinary_ticks = samples_of(log, PS_ORDINARY, function->thread, function->label)};
        row.points = ps_percent(row.ticks, slow_ticks) - ps_percent(row.ordinary_ticks, ordinary_ticks);
        row.depth = ps_ratio((double)slow.depths, row.ticks);
        if (row.points <= least_points)
            continue;
        rows = ps_grow(rows, &capacity, *count + 1, sizeof row);
        rows[(*count)++] = row;
    }
    ps_sort(rows, *count, sizeof *rows, compare_rows);
    return rows;
}

static void show_row(const struct ps_frame_log *log, const struct row *row, struct ps_table *table,
                     void (*show)(struct ps_table *, const struct ps_cell *))
{
    const uint64_t slow_ticks = samples_of(log, PS_SLOW, PS_SUBJECT_THREAD, PS_NO_ID);
    const double percent = ps_percent(row->ticks, slow_ticks);
    const struct ps_cell text[] = {ps_cell_real(row->points), ps_cell_real(percent),
                                   ps_cell_real(percent - row->points), ps_cell_count(row->tid),
                                   ps_cell_text(row->function)};
    const struct ps_cell data[] = {
        ps_cell_text(ps_text_of("slow")),
        ps_cell_count(slow_ticks),
        ps_cell_count(row->tid),
        ps_cell_count(row->seen),
        ps_cell_count(row->ticks),
        ps_cell_text(ps_text_of("slow frames")),
        ps_cell_text(row->function),
        ps_cell_count(row->ordinary_seen),
        ps_cell_count(row->ordinary_ticks),
        ps_cell_real(row->points),
    };
    show(table, ps_table_format_of(table) == PS_TABLE_TEXT ? text : data);
}

static void write_rows(const struct ps_frame_log *log, const struct ps_table_style *style,
                       struct ps_table *table)
{
    const double threshold_ms = log->threshold_us / 1000;
    size_t count;
    struct row *rows = rank(log, ps_table_is_brief(style) ? LEAST_TEXT_POINTS : 0, &count);
    const size_t shown = (size_t)PS_MIN(count, ps_table_top(style, USUAL_TOP));
    ps_table_gap(table);
    if (samples_of(log, PS_SLOW, PS_SUBJECT_THREAD, PS_NO_ID) == 0)
        ps_table_paragraph(table, "No frame with samples took longer than %.2f ms (see --slower-than).",
                           threshold_ms);
    else if (count == 0)
        ps_table_paragraph(table, "No function is more common in the frames over %.2f ms.", threshold_ms);
    else
        ps_table_title(table, "What is more common in the frames over %.2f ms, in %% of ticks", threshold_ms);
    for (size_t i = 0; i < shown; i++)
        show_row(log, &rows[i], table, ps_table_fit);
    if (shown > 0)
        ps_table_headings(table, "function, with its callees");
    for (size_t i = 0; i < shown; i++)
        show_row(log, &rows[i], table, ps_table_row);
    ps_table_left_out(table, count - shown);
    free(rows);
}

bool ps_tick_write_slow(struct ps_frame_log *log, const struct ps_table_style *style,
                        struct ps_output *output, struct ps_error *error)
{
    if (!ps_frame_log_finish(log, error) || !ps_frame_log_need_frames(log, error))
        return false;
    const bool has_samples = ps_overview_sample_count(log->overview) > 0;
    if (has_samples && !log->has_frames)
        return ps_fail_placed(error,
                              "no frame is whole, so there is no median to judge by; give --slower-than MS");
    struct ps_table *table = style->format == PS_TABLE_TEXT
                                 ? ps_table_start(output, style, text_columns, PS_COUNT(text_columns))
                                 : ps_table_start(output, style, data_columns, PS_COUNT(data_columns));
    ps_overview_write(log->overview, table, error);
    ps_table_member(table, "slower_than_ms", ps_cell_real(log->threshold_us / 1000));
    if (has_samples && log->boundary.query) {
        char *caveat = ps_frame_log_describe_boundary(log);
        ps_warn(error, "%s", caveat);
        free(caveat);
    }
    if (has_samples)
        write_rows(log, style, table);
    return ps_table_finish(table, error);
}
