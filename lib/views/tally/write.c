// The columns of ps-tally, and the printing of its tables. tally.c does the counting.
#include "model.h"

#include "profstream/base/alloc.h"
#include "profstream/table/cutoffs.h"
#include "profstream/table/ranking.h"

#include <inttypes.h>
#include <stdio.h>

enum { USUAL_TOP = 12, USUAL_CALLERS = 3 };

static const struct {
    const char *name, *heading, *address_heading;
} kinds[KIND_COUNT] = {
    [SELF] = {"self", "Self: the function that was running", "Self: the instruction that was running"},
    [INCLUSIVE] = {"inclusive", "Inclusive: with all that it called", "Inclusive: each address on the stack"},
    [CALLED_OUT] = {"called-out", "Called out: who left the program", "Called out: where the call returns"},
    [MODULE] = {"module", "Module: where the calls out went", NULL},
};

static const char *const total_names[TOTAL_COUNT] = {"samples", "outside", "with-caller", "broken"};

// To add a column, give it a value in this enum, a row in `all_columns`, and a cell in show_row. Scripts rely
// on the order of the TSV columns, so a new one goes just before TEXT_NAME and needs an option that asks for
// it; choose_columns hides it otherwise.
enum column {
    TID,
    TABLE,
    COUNT,
    PERCENT,
    MS,
    MS_PER_FRAME,
    NAME,
    CALLS,
    NS_PER_CALL,
    PER_CALL,
    FUNCTIONS,
    MIN_SAMPLES,
    DESCRIPTION,
    TEXT_NAME, // text shows the name last
    COLUMN_COUNT
};

// Each has its name in TSV and JSON, and its heading in text. NULL leaves it out of that format.
static const struct ps_column all_columns[COLUMN_COUNT] = {
    [TID] = {"tid", NULL},
    [TABLE] = {"table", NULL},
    [COUNT] = {"samples", "samples"},
    [PERCENT] = {"percent", "percent"},
    [MS] = {"ms", "ms"},
    [MS_PER_FRAME] = {"ms_per_frame", "ms/frame"},
    [NAME] = {"name", NULL},
    [CALLS] = {"calls", "calls"},
    [NS_PER_CALL] = {"ns_per_call", NULL},
    [PER_CALL] = {NULL, "time/call"},
    [FUNCTIONS] = {"functions", NULL},
    [MIN_SAMPLES] = {"min_samples", NULL},
    [DESCRIPTION] = {"description", NULL},
    [TEXT_NAME] = {NULL, ""},
};

static void choose_columns(const struct ps_tally *tally, struct ps_column *columns)
{
    const struct ps_tally_options *options = &tally->options;
    const struct ps_column hidden = {0};
    memcpy(columns, all_columns, sizeof all_columns);
    if (ps_overview_per_frame(tally->overview, 0).kind == PS_CELL_NONE)
        columns[MS_PER_FRAME].heading = NULL;
    if (!options->counts)
        columns[CALLS] = columns[NS_PER_CALL] = columns[PER_CALL] = hidden;
    if (!options->cutoffs)
        columns[FUNCTIONS] = columns[MIN_SAMPLES] = hidden;
    if (!options->describes && options->style.format != PS_TABLE_JSON)
        columns[DESCRIPTION] = hidden;
}

// One group's part of the report.
struct section {
    const struct ps_tally *tally;
    struct ps_table *table;
    const struct ps_ranking *ranking;
    const struct ps_map *all_ms; // with counts: each row's time over all threads, by its key in group 0
    uint32_t group;
    struct ps_cell tid;
};

struct line {
    struct ps_cell cells[COLUMN_COUNT];
};

static struct line line_of_count(const struct section *section, const char *kind, struct ps_text name,
                                 uint64_t count)
{
    return (struct line){{
        [TID] = section->tid,
        [TABLE] = ps_cell_text(ps_text_of(kind)),
        [COUNT] = ps_cell_count(count),
        [NAME] = ps_cell_text(name),
        [TEXT_NAME] = ps_cell_text(name),
    }};
}

static struct line line_of_time(const struct section *section, const char *kind, struct ps_text name,
                                uint64_t samples, double ms)
{
    const struct ps_tally *tally = section->tally;
    struct line line = line_of_count(section, kind, name, samples);
    line.cells[PERCENT] =
        ps_cell_real(ps_percent(samples, tally->summaries[section->group].totals[SAMPLES].samples));
    line.cells[MS] = ps_cell_real(ms);
    line.cells[MS_PER_FRAME] = ps_overview_per_frame(tally->overview, ms);
    return line;
}

static struct line line_of_cost(const struct section *section, const char *kind, struct ps_text name,
                                const struct ps_cost *cost)
{
    return line_of_time(section, kind, name, cost->samples, ps_cost_ms(cost, section->tally->overview));
}

static struct row_key key_of(const struct ps_tally *tally, uint32_t id)
{
    return *(const struct row_key *)ps_map_key_struct(tally->rows, id);
}

static const struct ps_cost *cost_of(const struct ps_tally *tally, uint32_t id)
{
    const struct row *row = ps_map_value(tally->rows, id);
    return &row->cost;
}

static void write_summary_rows(const struct section *section, const struct summary *summary)
{
    for (size_t i = 0; i < TOTAL_COUNT; i++) {
        const struct line line =
            line_of_cost(section, "summary", ps_text_of(total_names[i]), &summary->totals[i]);
        ps_table_row(section->table, line.cells);
    }
    const struct line line = line_of_count(section, "summary", ps_text_of("dropped"), summary->dropped);
    ps_table_row(section->table, line.cells);
}

static void write_summary_text(const struct section *section, const struct summary *summary)
{
    const struct ps_cost *totals = summary->totals;
    const uint64_t samples = totals[SAMPLES].samples;
    if (summary->left_out)
        ps_table_paragraph(section->table, "%" PRIu64 " waiting%s sample%s left out, %.1f%% of all",
                           summary->left_out, summary->leaves_out_queued ? " or queued" : "",
                           ps_plural(summary->left_out),
                           ps_percent(summary->left_out, summary->left_out + samples));
    if (samples == 0)
        return;
    ps_table_paragraph(section->table,
                       "%" PRIu64 " sample%s: %.1f%% in system or outside code, %.1f%% with a caller",
                       samples, ps_plural(samples), ps_percent(totals[OUTSIDE].samples, samples),
                       ps_percent(totals[WITH_CALLER].samples, samples));
    const struct line widest = line_of_cost(section, NULL, (struct ps_text){0}, &totals[SAMPLES]);
    ps_table_fit(section->table, widest.cells);
}

static void write_stack_quality(const struct section *section, const struct summary *summary)
{
    const uint64_t samples = summary->totals[SAMPLES].samples, broken = summary->totals[BROKEN].samples;
    if (samples == 0)
        return;
    ps_table_gap(section->table);
    ps_table_paragraph(section->table,
                       "Stacks: %.1f%% proved by rule, %.1f%% searched (%.1f%% close guesses), %.1f%% broken",
                       ps_percent(summary->by_rule, samples),
                       ps_percent(samples - summary->by_rule - broken, samples),
                       ps_percent(summary->close_guesses, samples), ps_percent(broken, samples));
    ps_table_paragraph(section->table, "%" PRIu64 " stale return address%s dropped, %.2f a sample",
                       summary->dropped, summary->dropped == 1 ? "" : "es",
                       ps_ratio((double)summary->dropped, samples));
}

static struct ps_cell format_duration(double ns, char *text, size_t size)
{
    static const char *const units[] = {"ns", "us", "ms", " s"};
    size_t unit = 0;
    for (; ns >= 1000 && unit + 1 < PS_COUNT(units); unit++)
        ns /= 1000;
    snprintf(text, size, "%.2f %s", ns, units[unit]);
    return ps_cell_text(ps_text_of(text));
}

static void show_row(const struct section *section, const struct ps_ranked *row,
                     void (*show)(struct ps_table *, const struct ps_cell *))
{
    const struct ps_tally *tally = section->tally;
    struct row_key key = key_of(tally, row->id);
    struct line line = line_of_cost(section, kinds[key.kind].name, row->name, cost_of(tally, row->id));
    const struct ps_text description = ps_overview_description(tally->overview, row->name);
    line.cells[DESCRIPTION] = ps_cell_text(description);
    if (description.bytes && tally->options.style.format == PS_TABLE_TEXT)
        line.cells[TEXT_NAME] = ps_cell_text(ps_text_of(
            ps_table_described(section->table, row->name, description, ps_table_indent(section->table))));
    uint64_t calls = 0;
    char duration[32];
    if (tally->options.counts && ps_call_counts_calls(tally->options.counts, row->name, &calls))
        line.cells[CALLS] = ps_cell_wide(calls);
    if (calls > 0) {
        // The calls are those of all threads, so the time must be too.
        key.group = 0;
        const double *ms = ps_map_get(section->all_ms, PS_KEY(key)), ns = ps_ratio(*ms * 1e6, calls);
        line.cells[NS_PER_CALL] = ps_cell_real(ns);
        line.cells[PER_CALL] = format_duration(ns, duration, sizeof duration);
    }
    show(section->table, line.cells);
}

static struct ps_ranking rows_of(const struct section *section, enum kind kind)
{
    return ps_ranking_group(section->ranking, ps_ranking_key(section->group, kind));
}

static void fit_calls(const struct section *section, enum kind kind)
{
    const struct ps_ranking rows = rows_of(section, kind);
    const uint64_t top = ps_table_top(&section->tally->options.style, USUAL_TOP);
    for (size_t i = 0; i < PS_MIN(rows.count, top); i++)
        show_row(section, &rows.rows[i], ps_table_fit);
}

// Says who called the code outside the program that a self row stands for.
static void write_callers(const struct section *section, const struct ps_ranked *self)
{
    const struct ps_tally *tally = section->tally;
    const struct ps_ranking rows = rows_of(section, CALLER);
    const uint32_t callee = key_of(tally, self->id).label;
    if (ps_code_kind_of(ps_overview_system(tally->overview), self->name) == PS_CODE_OWN)
        return;
    for (size_t i = 0, shown = 0; i < rows.count && shown < USUAL_CALLERS; i++) {
        if (key_of(tally, rows.rows[i].id).callee != callee)
            continue;
        const size_t taken = ps_table_indent(section->table) + strlen("  from ");
        const struct ps_text label = rows.rows[i].name,
                             description = ps_overview_description(tally->overview, label);
        char *name = ps_format("  from %s", ps_table_described(section->table, label, description, taken));
        const struct line line =
            line_of_cost(section, NULL, ps_text_of(name), cost_of(tally, rows.rows[i].id));
        ps_table_row(section->table, line.cells);
        free(name);
        shown++;
    }
}

static void write_kind(const struct section *section, enum kind kind)
{
    const struct ps_tally *tally = section->tally;
    const struct ps_ranking rows = rows_of(section, kind);
    const uint64_t top = ps_table_top(&tally->options.style, USUAL_TOP), shown = PS_MIN(rows.count, top);
    if (rows.count == 0)
        return;
    ps_table_gap(section->table);
    const char *heading = tally->options.by_address ? kinds[kind].address_heading : NULL;
    ps_table_headings(section->table, heading ? heading : kinds[kind].heading);
    for (size_t i = 0; i < shown; i++) {
        show_row(section, &rows.rows[i], ps_table_row);
        if (kind == SELF && tally->trimmer)
            write_callers(section, &rows.rows[i]);
    }
    ps_table_left_out(section->table, rows.count - shown);
}

static void write_cutoff(const struct section *section, const struct ps_cutoff *cutoff, double ms)
{
    const bool is_text = ps_table_format_of(section->table) == PS_TABLE_TEXT;
    if (is_text && cutoff->share != 500000 && cutoff->share != 900000 && cutoff->share != 990000)
        return;
    char *name = ps_format("%s%%", cutoff->percent);
    char *phrase = ps_format("%s in %" PRIu64 ", of at least %" PRIu64 " sample%s each", name, cutoff->taken,
                             cutoff->least, ps_plural(cutoff->least));
    struct line line = line_of_time(section, "cutoff", ps_text_of(name), cutoff->sum, ms);
    line.cells[FUNCTIONS] = ps_cell_count(cutoff->taken);
    line.cells[MIN_SAMPLES] = ps_cell_count(cutoff->least);
    line.cells[TEXT_NAME] = ps_cell_text(ps_text_of(phrase));
    ps_table_row(section->table, line.cells);
    free(phrase);
    free(name);
}

static void write_cutoffs(const struct section *section)
{
    const struct ps_tally *tally = section->tally;
    const struct ps_ranking rows = rows_of(section, SELF);
    if (rows.count == 0)
        return;
    struct ps_cutoffs cutoffs = {0};
    for (size_t i = 0; i < rows.count; i++)
        ps_cutoffs_add(&cutoffs, rows.rows[i].count);
    ps_cutoffs_finish(&cutoffs);
    ps_table_gap(section->table);
    ps_table_headings(section->table, tally->options.by_address ? "Cutoffs: how few addresses hold it"
                                                                : "Cutoffs: how few functions hold it");
    double ms = 0;
    for (size_t i = 0, taken = 0; i < PS_CUTOFF_COUNT; i++) {
        for (; taken < cutoffs.rows[i].taken; taken++)
            ms += ps_cost_ms(cost_of(tally, rows.rows[taken].id), tally->overview);
        write_cutoff(section, &cutoffs.rows[i], ms);
    }
}

// `thread` is NULL for all of them merged.
static void write_section(struct section section, const struct ps_thread_info *thread)
{
    ps_table_gap(section.table);
    if (thread) {
        char *description = ps_thread_describe_in(section.table, thread);
        ps_table_title(section.table, "Thread %s", description);
        free(description);
        section.group = thread->index;
        section.tid = ps_cell_count(thread->tid);
    } else {
        ps_table_title(section.table, "All threads together");
    }
    const bool is_text = ps_table_format_of(section.table) == PS_TABLE_TEXT;
    const struct summary *summary = &section.tally->summaries[section.group];
    if (is_text)
        write_summary_text(&section, summary);
    else
        write_summary_rows(&section, summary);
    for (enum kind kind = SELF; kind < KIND_COUNT && is_text && section.all_ms; kind++)
        fit_calls(&section, kind);
    for (enum kind kind = SELF; kind < KIND_COUNT; kind++)
        write_kind(&section, kind);
    if (section.tally->options.cutoffs)
        write_cutoffs(&section);
    write_stack_quality(&section, summary);
}

static struct ps_ranking rank_rows(const struct ps_tally *tally)
{
    struct ps_ranking ranking = {0};
    for (uint32_t id = 0; id < ps_map_count(tally->rows); id++) {
        const struct row_key key = key_of(tally, id);
        ps_ranking_add(&ranking,
                       (struct ps_ranked){ps_ranking_key(key.group, key.kind), cost_of(tally, id)->samples,
                                          ps_label_table_text(tally->labels, key.label), id});
    }
    ps_ranking_sort(&ranking);
    return ranking;
}

// Joins the counts to the sampled functions, and returns a section's `all_ms`.
static struct ps_map *join_counts(const struct ps_tally *tally, const struct ps_error *error)
{
    struct ps_map *all_ms = ps_map_create(sizeof(double));
    for (uint32_t id = 0; id < ps_map_count(tally->rows); id++) {
        struct row_key key = key_of(tally, id);
        key.group = 0;
        *(double *)ps_map_at(all_ms, PS_KEY(key)) += ps_cost_ms(cost_of(tally, id), tally->overview);
        if (key.kind == INCLUSIVE)
            ps_call_counts_mark_sampled(tally->options.counts, ps_label_table_text(tally->labels, key.label));
    }
    ps_call_counts_join(tally->options.counts, tally->symbols, error);
    return all_ms;
}

bool ps_tally_write(struct ps_tally *tally, struct ps_output *output, struct ps_error *error)
{
    ps_stack_table_flush(tally->stacks);
    ps_overview_finish(tally->overview);
    struct ps_ranking ranking = rank_rows(tally);
    struct ps_map *all_ms = tally->options.counts ? join_counts(tally, error) : NULL;
    struct ps_column columns[COLUMN_COUNT];
    choose_columns(tally, columns);
    struct ps_table *table = ps_table_start(output, &tally->options.style, columns, PS_COUNT(columns));
    ps_overview_write(tally->overview, table, error);
    const struct section section = {.tally = tally, .table = table, .ranking = &ranking, .all_ms = all_ms};
    if (tally->options.merge_threads && tally->summary_count > 0)
        write_section(section, NULL);
    struct ps_idle_threads idle = {0};
    for (uint32_t rank = 0; rank < ps_overview_thread_count(tally->overview); rank++) {
        const struct ps_thread_info *thread = ps_overview_thread(tally->overview, rank);
        if (ps_table_is_brief(&tally->options.style) && ps_overview_is_idle(tally->overview, thread))
            ps_idle_threads_add(&idle, thread->tid);
        else if (!tally->options.merge_threads && thread->samples > 0)
            write_section(section, thread);
    }
    ps_overview_write_details(tally->overview, table);
    ps_idle_threads_write(&idle, table);
    ps_map_destroy(all_ms);
    free(ranking.rows);
    return ps_table_finish(table, error);
}
