// Counting each thread's samples by function, and printing the tables.
#include "profstream/tally.h"

#include "profstream/alloc.h"
#include "profstream/label.h"
#include "profstream/overview.h"
#include "profstream/stacks.h"
#include "ranking.h"

#include <inttypes.h>

enum { USUAL_TOP = 30 };

enum kind { SELF, INCLUSIVE, CALLED_OUT, MODULE, KIND_COUNT };
enum total { SAMPLES, OUTSIDE, WITH_CALLER, BROKEN, TOTAL_COUNT };

static const struct {
    const char *name, *heading, *address_heading;
} kinds[KIND_COUNT] = {
    [SELF] = {"self", "Self: the function that was running", "Self: the instruction that was running"},
    [INCLUSIVE] = {"inclusive", "Inclusive: the function and all that it called",
                   "Inclusive: each address on the stack"},
    [CALLED_OUT] = {"called-out", "Called out: the function that left the program",
                    "Called out: where the call that left the program returns"},
    [MODULE] = {"module", "Module: where it went outside the program", NULL},
};

static const char *const total_names[TOTAL_COUNT] = {"samples", "outside", "with-caller", "broken"};

static const struct ps_column columns[] = {
    {"tid", NULL},          {"table", NULL}, {"samples", "samples"},
    {"percent", "percent"}, {"ms", "ms"},    {"ms_per_frame", "ms/frame"},
    {"name", ""},
};

// A group is a thread by its index, or 0 for all when they are merged.
struct summary {
    struct ps_cost totals[TOTAL_COUNT];
    uint64_t dropped, left_out;
};

struct row_key {
    uint32_t group, kind, label;
};

struct row {
    struct ps_cost cost;
    uint64_t last_stack; // that counted here, so that recursion counts once
};

struct ps_tally {
    struct ps_tally_options options;
    struct ps_overview *overview;
    struct ps_labels *labels;
    struct ps_stack_cache *cache;
    uint32_t outside_label, no_caller_label;
    struct summary *summaries;
    size_t summary_count, summary_capacity;
    struct ps_map *rows;
    uint64_t stack_count;
};

// Counting

static void count_row(struct ps_tally *tally, const struct ps_stack_count *stack, enum kind kind,
                      uint32_t label)
{
    const struct row_key key = {stack->thread, kind, label};
    struct row *row = ps_map_at(tally->rows, PS_KEY(key));
    if (row->last_stack != tally->stack_count)
        ps_cost_add(&row->cost, tally->overview, stack->samples);
    row->last_stack = tally->stack_count;
}

// The row of a frame: its function, or its address.
static uint32_t row_label(struct ps_tally *tally, const struct ps_stack_count *stack, size_t frame)
{
    const uint32_t label = stack->labels[frame];
    return stack->addresses ? ps_labels_add_site(tally->labels, label, stack->addresses[frame]) : label;
}

static void count_stack(void *context, const struct ps_stack_count *stack)
{
    struct ps_tally *tally = context;
    struct ps_cost *totals = tally->summaries[stack->thread].totals;
    const uint32_t leaf = stack->labels[stack->depth - 1];
    const size_t function_count = stack->depth - stack->outside;
    tally->stack_count++;
    ps_cost_add(&totals[SAMPLES], tally->overview, stack->samples);
    if (stack->depth > 1)
        ps_cost_add(&totals[WITH_CALLER], tally->overview, stack->samples);
    const size_t row_count = tally->options.by_address ? stack->depth : function_count;
    count_row(tally, stack, SELF,
              row_count < stack->depth ? tally->outside_label : row_label(tally, stack, row_count - 1));
    for (size_t i = 0; i < row_count; i++)
        count_row(tally, stack, INCLUSIVE, row_label(tally, stack, i));
    if (!stack->outside)
        return;
    ps_cost_add(&totals[OUTSIDE], tally->overview, stack->samples);
    count_row(tally, stack, CALLED_OUT,
              function_count ? row_label(tally, stack, function_count - 1) : tally->no_caller_label);
    count_row(tally, stack, MODULE, ps_labels_add_module(tally->labels, leaf));
}

static struct summary *summary_of(struct ps_tally *tally, uint32_t group)
{
    while (tally->summary_count <= group) {
        tally->summaries =
            ps_grow(tally->summaries, &tally->summary_capacity, (size_t)group + 1, sizeof *tally->summaries);
        tally->summaries[tally->summary_count++] = (struct summary){0};
    }
    return &tally->summaries[group];
}

static bool take_sample(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    struct ps_tally *tally = context;
    const struct ps_thread *thread = ps_overview_sample(tally->overview, sample, error);
    if (!thread)
        return false;
    const uint32_t group = tally->options.merge_threads ? 0 : thread->index;
    struct summary *summary = summary_of(tally, group);
    if (tally->options.running && (sample->flags & PS_FLAG_WAITING)) {
        summary->left_out++;
        return true;
    }
    summary->dropped += sample->dropped;
    if (sample->flags & PS_FLAG_BROKEN)
        ps_cost_add(&summary->totals[BROKEN], tally->overview, 1);
    (tally->options.by_address ? ps_stack_cache_add_by_address : ps_stack_cache_add)(tally->cache, group,
                                                                                     sample);
    return ps_labels_check(tally->labels, ps_map_bytes(tally->rows), error);
}

static bool take_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    struct ps_tally *tally = context;
    if (note->kind == PS_NOTE_START)
        ps_stack_cache_flush(tally->cache);
    return ps_overview_note(tally->overview, note, error);
}

struct ps_sink ps_tally_sink(struct ps_tally *tally)
{
    return (struct ps_sink){tally, take_note, take_sample, .ignores_words = !tally->options.by_address};
}

struct ps_tally *ps_tally_create(const struct ps_tally_options *options)
{
    struct ps_tally *tally = ps_alloc(1, sizeof *tally);
    tally->options = *options;
    tally->overview = ps_overview_create();
    tally->labels = ps_labels_create();
    tally->cache = ps_stack_cache_create(tally->labels, count_stack, tally);
    tally->outside_label = ps_labels_add(tally->labels, ps_text_of(PS_LABEL_OUTSIDE));
    tally->no_caller_label = ps_labels_add(tally->labels, ps_text_of(PS_LABEL_NO_CALLER));
    tally->rows = ps_map_create(sizeof(struct row));
    return tally;
}

void ps_tally_destroy(struct ps_tally *tally)
{
    if (!tally)
        return;
    ps_map_destroy(tally->rows);
    free(tally->summaries);
    ps_stack_cache_destroy(tally->cache);
    ps_labels_destroy(tally->labels);
    ps_overview_destroy(tally->overview);
    free(tally);
}

// Printing

// One group's part of the report.
struct section {
    const struct ps_tally *tally;
    struct ps_table *table;
    const struct ps_ranking *ranking;
    uint32_t group;
    struct ps_cell tid;
};

static void show_cost(const struct section *section, const char *kind, struct ps_text name,
                      const struct ps_cost *cost, void (*show)(struct ps_table *, const struct ps_cell *))
{
    const struct ps_tally *tally = section->tally;
    const double ms = ps_cost_ms(cost, tally->overview);
    const struct ps_cell cells[] = {
        section->tid,
        ps_cell_text(ps_text_of(kind)),
        ps_cell_count(cost->samples),
        ps_cell_real(ps_percent(cost->samples, tally->summaries[section->group].totals[SAMPLES].samples)),
        ps_cell_real(ms),
        ps_overview_per_frame(tally->overview, ms),
        ps_cell_text(name),
    };
    show(section->table, cells);
}

static void write_summary_rows(const struct section *section, const struct summary *summary)
{
    for (size_t i = 0; i < TOTAL_COUNT; i++)
        show_cost(section, "summary", ps_text_of(total_names[i]), &summary->totals[i], ps_table_row);
    const struct ps_cell cells[] = {
        section->tid, ps_cell_text(ps_text_of("summary")), ps_cell_count(summary->dropped), {0}, {0},
        {0},          ps_cell_text(ps_text_of("dropped")),
    };
    ps_table_row(section->table, cells);
}

static void write_summary_text(const struct section *section, const struct summary *summary)
{
    const struct ps_cost *totals = summary->totals;
    const uint64_t samples = totals[SAMPLES].samples;
    if (summary->left_out)
        ps_table_line(section->table, "%" PRIu64 " waiting sample%s left out, %.1f%% of all",
                      summary->left_out, ps_plural(summary->left_out),
                      ps_percent(summary->left_out, summary->left_out + samples));
    if (samples == 0)
        return;
    ps_table_line(
        section->table,
        "%" PRIu64 " sample%s: %.1f%% outside the program, %.1f%% with a caller, %.1f%% with a broken chain",
        samples, ps_plural(samples), ps_percent(totals[OUTSIDE].samples, samples),
        ps_percent(totals[WITH_CALLER].samples, samples), ps_percent(totals[BROKEN].samples, samples));
    ps_table_line(section->table, "%" PRIu64 " stale return address%s dropped, %.2f a sample",
                  summary->dropped, summary->dropped == 1 ? "" : "es",
                  ps_ratio((double)summary->dropped, samples));
    show_cost(section, NULL, (struct ps_text){0}, &totals[SAMPLES], ps_table_fit);
}

static void write_kind(const struct section *section, enum kind kind)
{
    const struct ps_tally *tally = section->tally;
    const struct ps_ranking rows = ps_ranking_group(section->ranking, ps_ranking_key(section->group, kind));
    const uint64_t top = ps_table_top(&tally->options.style, USUAL_TOP), shown = PS_MIN(rows.count, top);
    if (rows.count == 0)
        return;
    ps_table_gap(section->table);
    const char *heading = tally->options.by_address ? kinds[kind].address_heading : NULL;
    ps_table_headings(section->table, heading ? heading : kinds[kind].heading);
    for (size_t i = 0; i < shown; i++) {
        const struct row *row = ps_map_value(tally->rows, rows.rows[i].id);
        show_cost(section, kinds[kind].name, rows.rows[i].name, &row->cost, ps_table_row);
    }
    ps_table_left_out(section->table, rows.count - shown);
}

// `thread` is NULL for all of them merged.
static void write_section(struct section section, const struct ps_thread *thread)
{
    ps_table_gap(section.table);
    if (thread) {
        char *description = ps_thread_describe(thread);
        ps_table_title(section.table, "Thread %s", description);
        free(description);
        section.group = thread->index;
        section.tid = ps_cell_count(thread->tid);
    } else {
        ps_table_title(section.table, "All threads together");
    }
    const bool is_text = ps_table_format_of(section.table) == PS_TABLE_TEXT;
    (is_text ? write_summary_text : write_summary_rows)(&section, &section.tally->summaries[section.group]);
    for (enum kind kind = SELF; kind < KIND_COUNT; kind++)
        write_kind(&section, kind);
}

static struct ps_ranking rank_rows(const struct ps_tally *tally)
{
    struct ps_ranking ranking = {0};
    for (uint32_t id = 0; id < ps_map_count(tally->rows); id++) {
        struct row_key key;
        memcpy(&key, ps_map_key(tally->rows, id).bytes, sizeof key);
        const struct row *row = ps_map_value(tally->rows, id);
        ps_ranking_add(&ranking, (struct ps_ranked){ps_ranking_key(key.group, key.kind), row->cost.samples,
                                                    ps_labels_text(tally->labels, key.label), id});
    }
    ps_ranking_sort(&ranking);
    return ranking;
}

bool ps_tally_write(struct ps_tally *tally, struct ps_output *output, struct ps_error *error)
{
    ps_stack_cache_flush(tally->cache);
    ps_overview_finish(tally->overview);
    if (tally->options.running && tally->summary_count > 0 && !ps_overview_marks_waiting(tally->overview))
        ps_warn(error, "the stream marks no sample as waiting, so --running left nothing out");
    struct ps_ranking ranking = rank_rows(tally);
    struct ps_table *table = ps_table_start(output, &tally->options.style, columns, PS_COUNT(columns));
    ps_overview_write(tally->overview, PS_OVERVIEW_FULL, table, error);
    const struct section section = {.tally = tally, .table = table, .ranking = &ranking};
    if (tally->options.merge_threads && tally->summary_count > 0)
        write_section(section, NULL);
    for (uint32_t rank = 0; rank < ps_overview_thread_count(tally->overview); rank++) {
        const struct ps_thread *thread = ps_overview_thread(tally->overview, rank);
        if (!tally->options.merge_threads && thread->samples > 0)
            write_section(section, thread);
    }
    free(ranking.rows);
    return ps_table_finish(table, error);
}
