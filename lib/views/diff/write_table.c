// Ranking the changes of each thread's functions, and printing them.
#include "write.h"

#include "profstream/base/alloc.h"
#include "profstream/table/ranking.h"

#include <inttypes.h>
#include <math.h>

enum { BEFORE = PS_DIFF_BEFORE, AFTER = PS_DIFF_AFTER, SIDES = PS_DIFF_SIDES };
enum { USUAL_TOP = 5, USUAL_REAL = 30 };

// Fewer samples than this are too few for the test.
enum { FEWEST_TESTED = 10 };

static const char *const table_names[PS_SIDE_TABLES] = {"self", "inclusive"};
static const char *const table_headings[PS_SIDE_TABLES] = {"Self: the function that was running",
                                                           "Inclusive: with all that it called"};

static const struct ps_column row_columns[] = {
    {"tid_before", NULL},    {"tid_after", NULL}, {"table", NULL}, {"samples_before", NULL},
    {"samples_after", NULL}, {"before", NULL},    {"after", NULL}, {"change", NULL},
    {"percent", NULL},       {"noise", NULL},     {"unit", NULL},  {"verdict", NULL},
    {"name", NULL},
};

static const struct ps_column text_columns[] = {
    {NULL, "before"}, {NULL, "after"},   {NULL, "change"}, {NULL, "percent"},
    {NULL, "+/-"},    {NULL, "verdict"}, {NULL, ""},
};

struct change {
    uint64_t samples[SIDES];
    double cost[SIDES];
    struct ps_series series[SIDES];
    double margin;
};

struct report {
    const struct ps_diff *diff;
    struct ps_map *changes; // by a struct ps_side_key that holds a role and a shared name
    struct ps_ranking ranking;
    struct ps_table *table;
    uint64_t real_count;
};

// Comparing

static struct ps_side_key key_of(const struct ps_map *map, uint32_t id)
{
    return *(const struct ps_side_key *)ps_map_key_struct(map, id);
}

static void join_side(const struct report *report, size_t side)
{
    const struct ps_diff *diff = report->diff;
    const struct ps_map *rows = diff->sides[side]->rows;
    for (uint32_t id = 0; id < ps_map_count(rows); id++) {
        const struct ps_side_key own = key_of(rows, id);
        const struct ps_side_key key = {diff->match.role_of[side][own.thread], own.table,
                                        diff->match.name_of[side][own.label]};
        const struct ps_side_row *row = ps_map_value(rows, id);
        struct change *change = ps_map_at(report->changes, PS_KEY(key));
        change->samples[side] += row->cost.samples;
        change->cost[side] += ps_side_value(diff->sides[side], &row->cost, diff->per_frame);
        for (size_t i = 0; i < PS_BATCHES; i++)
            change->series[side].in[i] += row->samples.in[i];
    }
}

static struct ps_variance variance_of(const struct ps_diff *diff, const struct change *change, size_t side)
{
    const struct ps_side *own = diff->sides[side];
    const double unit = ps_side_unit(own, diff->per_frame);
    struct ps_variance variance = ps_batches_variance(&own->batches, &change->series[side], diff->per_frame,
                                                      ps_overview_span(own->overview).is_selected);
    // With few samples, a side cannot measure the spread. So assume that nothing changed, and take at least
    // half the variance of independent samples at the other side's rate.
    const double expected = change->cost[!side] / unit, ticks = (double)ps_overview_span(own->overview).ticks;
    if (change->samples[side] < FEWEST_TESTED)
        variance.value = fmax(variance.value, expected * (1 - expected / ticks) / 2);
    variance.value *= unit * unit;
    return variance;
}

// Both sides' samples, or 0 if the row is not tested.
static uint64_t weight_of(const struct change *change)
{
    const uint64_t samples = change->samples[BEFORE] + change->samples[AFTER];
    return samples >= FEWEST_TESTED ? samples : 0;
}

static double size_of(const struct change *change)
{
    return change->cost[AFTER] - change->cost[BEFORE];
}

static bool is_real(const struct change *change)
{
    return fabs(size_of(change)) > change->margin;
}

// Each table gets an equal part of the chance of a false alarm, and shares it out by samples. Even shares
// would hide a change in a hot function for the sake of hundreds of cold ones.
static void judge_changes(struct report *report)
{
    uint64_t weights[PS_SIDE_TABLES] = {0};
    for (uint32_t id = 0; id < ps_map_count(report->changes); id++)
        weights[key_of(report->changes, id).table] += weight_of(ps_map_value(report->changes, id));
    for (uint32_t id = 0; id < ps_map_count(report->changes); id++) {
        struct change *change = ps_map_value(report->changes, id);
        const struct ps_side_key key = key_of(report->changes, id);
        const double weight = ps_ratio((double)weight_of(change), weights[key.table] * PS_SIDE_TABLES);
        change->margin = weight > 0 ? ps_noise_margin(variance_of(report->diff, change, BEFORE),
                                                      variance_of(report->diff, change, AFTER), weight)
                                    : INFINITY;
        report->real_count += is_real(change);
        // In millionths, so that rounding errors do not order equal changes.
        const uint64_t size = (uint64_t)fmin(round(fabs(size_of(change)) * 1e6), 1e18);
        ps_ranking_add(&report->ranking,
                       (struct ps_ranked){ps_ranking_key(key.thread, key.table), size,
                                          ps_label_table_text(report->diff->match.names, key.label), id});
    }
    ps_ranking_sort(&report->ranking);
}

// Printing

static const char *unit_of(const struct ps_diff *diff)
{
    return diff->per_frame ? "ms_per_frame" : "percent_of_time";
}

// What rounds to nothing has no sign.
static double tidy(double value)
{
    return fabs(value) < 0.005 ? 0 : value;
}

static bool is_nothing(const struct change *change)
{
    return tidy(size_of(change)) == 0 && !is_real(change);
}

static double percent_of(const struct change *change)
{
    return change->cost[BEFORE] > 0 ? tidy(100 * size_of(change) / change->cost[BEFORE]) : NAN;
}

static struct ps_cell verdict_of(const struct change *change)
{
    const char *direction = size_of(change) > 0 ? "more" : "less";
    return ps_cell_text(ps_text_of(is_real(change) ? direction : "noise"));
}

static struct ps_cell tid_of(const struct report *report, const struct ps_role *role, size_t side)
{
    const bool is_known = role->first[side] && !report->diff->options.merge_threads;
    return is_known ? ps_cell_count(role->first[side]->tid) : (struct ps_cell){0};
}

static void write_row(const struct report *report, const struct ps_ranked *row)
{
    const struct ps_side_key key = key_of(report->changes, row->id);
    const struct ps_role *role = ps_map_value(report->diff->match.roles, key.thread);
    const struct change *change = ps_map_value(report->changes, row->id);
    const struct ps_cell cells[] = {
        tid_of(report, role, BEFORE),
        tid_of(report, role, AFTER),
        ps_cell_text(ps_text_of(table_names[key.table])),
        ps_cell_count(change->samples[BEFORE]),
        ps_cell_count(change->samples[AFTER]),
        ps_cell_real(change->cost[BEFORE]),
        ps_cell_real(change->cost[AFTER]),
        ps_cell_real(tidy(size_of(change))),
        ps_cell_real(percent_of(change)),
        ps_cell_real(change->margin),
        ps_cell_text(ps_text_of(unit_of(report->diff))),
        verdict_of(change),
        ps_cell_text(row->name),
    };
    ps_table_row(report->table, cells);
}

static void show_text_row(const struct report *report, const struct ps_ranked *row,
                          void (*show)(struct ps_table *, const struct ps_cell *))
{
    const struct change *change = ps_map_value(report->changes, row->id);
    char *size = ps_format("%+.2f", tidy(size_of(change)));
    char *percent = change->cost[BEFORE] > 0
                        ? ps_format("%+.0f%%", copysign(round(percent_of(change)), tidy(size_of(change))))
                        : ps_format("new");
    const struct ps_cell cells[] = {
        ps_cell_real(change->cost[BEFORE]),
        ps_cell_real(change->cost[AFTER]),
        ps_cell_text(ps_text_of(size)),
        ps_cell_text(ps_text_of(percent)),
        ps_cell_real(change->margin),
        verdict_of(change),
        ps_cell_text(row->name),
    };
    show(report->table, cells);
    free(size);
    free(percent);
}

// Unless asked for a number of rows, text has the largest few changes, and the real ones below them.
static void write_text_rows(const struct report *report, struct ps_ranking rows, const char *heading)
{
    const struct ps_table_style *style = &report->diff->options.style;
    const uint64_t top = ps_table_top(style, USUAL_TOP);
    while (rows.count > 0 && is_nothing(ps_map_value(report->changes, rows.rows[rows.count - 1].id)))
        rows.count--;
    ps_table_gap(report->table);
    if (rows.count == 0)
        ps_table_line(report->table, "  %.*s: no change", (int)strcspn(heading, ":"), heading);
    else
        ps_table_headings(report->table, heading);
    size_t shown = 0;
    for (size_t i = 0; i < rows.count; i++) {
        if (i < top || (!style->has_top && shown < USUAL_REAL &&
                        is_real(ps_map_value(report->changes, rows.rows[i].id)))) {
            show_text_row(report, &rows.rows[i], ps_table_row);
            shown++;
        }
    }
    ps_table_left_out(report->table, rows.count - shown);
}

static void write_role_title(const struct report *report, const struct ps_role *role)
{
    const size_t side = role->threads[AFTER] ? AFTER : BEFORE;
    struct ps_buffer about = {0};
    if (role->threads[!side] == 0)
        ps_buffer_format(&about, "; only %s", side == AFTER ? "after" : "before");
    else if (role->first[BEFORE]->tid != role->first[AFTER]->tid)
        ps_buffer_format(&about, "; was thread %" PRIu32, role->first[BEFORE]->tid);
    if (role->threads[BEFORE] > 1 || role->threads[AFTER] > 1)
        ps_buffer_format(&about, "; the sum of %" PRIu32 " such before and %" PRIu32 " after",
                         role->threads[BEFORE], role->threads[AFTER]);
    char *description = ps_thread_describe(role->first[side]);
    ps_table_gap(report->table);
    if (report->diff->options.merge_threads)
        ps_table_title(report->table, "All threads together");
    else
        ps_table_title(report->table, "Thread %s%s", description, ps_buffer_string(&about));
    free(description);
    ps_buffer_free(&about);
}

static void write_role(const struct report *report, uint32_t role)
{
    const struct ps_table_style *style = &report->diff->options.style;
    write_role_title(report, ps_map_value(report->diff->match.roles, role));
    for (uint32_t table = 0; table < PS_SIDE_TABLES; table++) {
        const struct ps_ranking rows = ps_ranking_group(&report->ranking, ps_ranking_key(role, table));
        if (style->format == PS_TABLE_TEXT) {
            write_text_rows(report, rows, table_headings[table]);
            continue;
        }
        for (size_t i = 0; i < PS_MIN(rows.count, ps_table_top(style, 0)); i++)
            write_row(report, &rows.rows[i]);
    }
}

static void write_side(const struct report *report, size_t side)
{
    const struct ps_overview *overview = report->diff->sides[side]->overview;
    const struct ps_span span = ps_overview_span(overview);
    const char *name = report->diff->options.names[side];
    const struct ps_cell frame_ms = ps_overview_per_frame(overview, (double)span.us / 1000);
    char *frames = ps_format("; %" PRIu64 " frames of %.2f ms", span.frames, frame_ms.real);
    ps_table_line(report->table, "%-8s %s: %" PRIu64 " samples in %.2f s%s",
                  side == BEFORE ? "Before" : "After", name, ps_overview_counted_samples(overview),
                  (double)span.us / 1e6, frame_ms.kind == PS_CELL_NONE ? "" : frames);
    free(frames);
    ps_table_open_object(report->table, side == BEFORE ? "before" : "after");
    ps_table_member(report->table, "input", ps_cell_text(ps_text_of(name)));
    if (ps_table_format_of(report->table) == PS_TABLE_JSON)
        ps_overview_write(overview, PS_OVERVIEW_SPAN, report->table, &(struct ps_error){0});
    ps_table_close_object(report->table);
}

static void write_result(const struct report *report)
{
    const struct ps_ranked *row = report->ranking.rows;
    if (report->real_count == 0) {
        ps_table_line(report->table, "%-8s no change beyond sampling noise", "Result");
        return;
    }
    while (!is_real(ps_map_value(report->changes, row->id)))
        row++;
    ps_table_line(report->table, "%-8s %" PRIu64 " change%s beyond noise, led by %+.2f %s in %s", "Result",
                  report->real_count, ps_plural(report->real_count),
                  size_of(ps_map_value(report->changes, row->id)),
                  table_names[key_of(report->changes, row->id).table], row->name.bytes);
}

static void write_overview(const struct report *report)
{
    const struct ps_diff *diff = report->diff;
    write_side(report, BEFORE);
    write_side(report, AFTER);
    if (diff->match.has_moved)
        ps_table_line(report->table,
                      "%-8s differ; functions paired by translation: %" PRIu32 ", by name: %" PRIu32
                      ", unpaired: %" PRIu32,
                      "Builds", diff->match.translated, diff->match.named, diff->match.unpaired);
    ps_table_line(report->table, "%-8s in %s; a change within its +/- may be sampling noise", "Costs",
                  diff->per_frame ? "ms per frame" : "percent of the time");
    write_result(report);
    ps_table_member(report->table, "unit", ps_cell_text(ps_text_of(unit_of(diff))));
    ps_table_member(report->table, "builds_differ", ps_cell_truth(diff->match.has_moved));
    ps_table_member(report->table, "beyond_noise", ps_cell_count(report->real_count));
}

bool ps_diff_write_tables(const struct ps_diff *diff, struct ps_output *output, struct ps_error *error)
{
    struct report report = {.diff = diff, .changes = ps_map_create(sizeof(struct change))};
    join_side(&report, BEFORE);
    join_side(&report, AFTER);
    judge_changes(&report);
    const bool is_text = diff->options.style.format == PS_TABLE_TEXT;
    report.table = ps_table_start(output, &diff->options.style, is_text ? text_columns : row_columns,
                                  is_text ? PS_COUNT(text_columns) : PS_COUNT(row_columns));
    for (size_t i = 0; is_text && i < report.ranking.count; i++)
        show_text_row(&report, &report.ranking.rows[i], ps_table_fit);
    write_overview(&report);
    for (uint32_t role = 0; role < ps_map_count(diff->match.roles); role++)
        write_role(&report, role);
    free(report.ranking.rows);
    ps_map_destroy(report.changes);
    return ps_table_finish(report.table, error);
}
