// Printing the changes of each thread's functions.
#include "changes.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>
#include <math.h>

enum { USUAL_TOP = 5, USUAL_REAL = 30 };

static const char *const table_names[PS_SIDE_TABLES] = {"self", "inclusive"};
static const char *const table_headings[PS_SIDE_TABLES] = {"Self: what was running",
                                                           "Inclusive: with callees"};

static const struct ps_column row_columns[] = {
    {"tid_before", NULL},    {"tid_after", NULL}, {"table", NULL}, {"samples_before", NULL},
    {"samples_after", NULL}, {"before", NULL},    {"after", NULL}, {"change", NULL},
    {"percent", NULL},       {"noise", NULL},     {"unit", NULL},  {"verdict", NULL},
    {"name", NULL},
};

static const struct ps_column text_columns[] = {
    {NULL, "before"}, {NULL, "after"},   {NULL, "change"}, {NULL, "%"},
    {NULL, "+/-"},    {NULL, "verdict"}, {NULL, ""},
};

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
    for (size_t i = 0; i < rows.count && top > 0; i++) {
        if (&rows.rows[i] == report->lead) {
            show_text_row(report, report->lead, ps_table_row);
            shown++;
        }
    }
    size_t hidden = 0;
    for (size_t i = 0; i < rows.count; i++) {
        const struct change *change = ps_map_value(report->changes, rows.rows[i].id);
        if (&rows.rows[i] == report->lead)
            continue;
        if (!change->is_plain && !style->shows_all) {
            hidden++;
        } else if (shown < top || (!style->has_top && shown < USUAL_REAL && is_real(change))) {
            show_text_row(report, &rows.rows[i], ps_table_row);
            shown++;
        }
    }
    ps_table_left_out(report->table, rows.count - hidden - shown);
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
    char *description = ps_thread_describe_in(report->table, role->first[side]);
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

static void write_idle_threads(const struct report *report)
{
    const struct ps_match *match = &report->diff->match;
    struct ps_idle_threads idle = {0};
    for (size_t side = SIDES; side-- > 0;) {
        const struct ps_overview *overview = report->diff->sides[side]->overview;
        for (uint32_t rank = 0; rank < ps_overview_thread_count(overview); rank++) {
            const struct ps_thread_info *thread = ps_overview_thread(overview, rank);
            const uint32_t id = match->role_of[side][thread->index];
            const struct ps_role *role = ps_map_value(match->roles, id);
            if (thread->samples > 0 && is_folded(report, id) && (side == AFTER || role->threads[AFTER] == 0))
                ps_idle_threads_add(&idle, thread->tid);
        }
    }
    ps_table_gap(report->table);
    ps_idle_threads_write(&idle, report->table);
}

static void write_roles(const struct report *report)
{
    const uint32_t first = report->lead ? key_of(report->changes, report->lead->id).thread : 0;
    write_role(report, first);
    for (uint32_t id = 0; id < ps_map_count(report->diff->match.roles); id++)
        if (id != first && !is_folded(report, id))
            write_role(report, id);
    write_idle_threads(report);
}

static void write_side(const struct report *report, size_t side)
{
    const struct ps_overview *overview = report->diff->sides[side]->overview;
    const struct ps_span span = ps_overview_span(overview);
    const char *name = report->diff->options.names[side];
    const struct ps_cell frame_ms = ps_overview_per_frame(overview, (double)span.us / 1000);
    char *frames = ps_format("; %" PRIu64 " frames of %.2f ms", span.frames, frame_ms.real);
    ps_table_fact(report->table, side == BEFORE ? "Before" : "After", "%s: %" PRIu64 " samples in %.2f s%s",
                  name, ps_overview_counted_samples(overview), (double)span.us / 1e6,
                  frame_ms.kind == PS_CELL_NONE ? "" : frames);
    free(frames);
    ps_table_open_object(report->table, side == BEFORE ? "before" : "after");
    ps_table_member(report->table, "input", ps_cell_text(ps_text_of(name)));
    if (ps_table_format_of(report->table) == PS_TABLE_JSON)
        ps_overview_write(overview, report->table, &(struct ps_error){0});
    ps_table_close_object(report->table);
}

static void write_result(const struct report *report)
{
    const struct ps_ranked *lead = report->lead;
    if (!lead) {
        ps_table_fact(report->table, "Result", "no change beyond sampling noise%s",
                      report->real_count ? ", except in idle threads" : "");
        return;
    }
    ps_table_fact(report->table, "Result", "%" PRIu64 " change%s beyond noise, led by %+.2f %s in %s",
                  report->real_count, ps_plural(report->real_count),
                  size_of(ps_map_value(report->changes, lead->id)),
                  table_names[key_of(report->changes, lead->id).table],
                  ps_table_name(report->table, lead->name, strlen("Result   ")));
}

static void write_overview(const struct report *report)
{
    const struct ps_diff *diff = report->diff;
    write_result(report);
    write_side(report, BEFORE);
    write_side(report, AFTER);
    if (diff->match.has_moved)
        ps_table_fact(report->table, "Builds",
                      "differ; paired by translation: %" PRIu32 ", by name: %" PRIu32 ", unpaired: %" PRIu32,
                      diff->match.translated, diff->match.named, diff->match.unpaired);
    ps_table_fact(report->table, "Costs", "in %s; a change within its +/- may be noise",
                  diff->per_frame ? "ms per frame" : "percent of the time");
    ps_table_member(report->table, "unit", ps_cell_text(ps_text_of(unit_of(diff))));
    ps_table_member(report->table, "builds_differ", ps_cell_truth(diff->match.has_moved));
    ps_table_member(report->table, "beyond_noise", ps_cell_count(report->real_count));
}

bool ps_diff_write_tables(const struct ps_diff *diff, struct ps_output *output, struct ps_error *error)
{
    struct report report = ps_diff_compare(diff);
    const bool is_text = diff->options.style.format == PS_TABLE_TEXT;
    report.table = ps_table_start(output, &diff->options.style, is_text ? text_columns : row_columns,
                                  is_text ? PS_COUNT(text_columns) : PS_COUNT(row_columns));
    for (size_t i = 0; is_text && i < report.ranking.count; i++)
        show_text_row(&report, &report.ranking.rows[i], ps_table_fit);
    write_overview(&report);
    write_roles(&report);
    free(report.ranking.rows);
    ps_map_destroy(report.changes);
    return ps_table_finish(report.table, error);
}
