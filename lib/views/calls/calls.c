// Counting calls over all threads, and printing each function between its callers and its callees.
#include "profstream/views/calls/calls.h"

#include "profstream/base/alloc.h"
#include "profstream/profile/functions/query_set.h"
#include "profstream/profile/overview/overview.h"
#include "profstream/profile/stacks/stack_table.h"
#include "profstream/profile/stacks/trimmer.h"
#include "profstream/table/ranking.h"

#include <arpa/inet.h>
#include <inttypes.h>

enum { USUAL_TOP = 20, USUAL_NEIGHBOURS = 10 };

enum group { FUNCTIONS, CALLS, CALLERS, CALLEES };

static const struct ps_column call_columns[] = {
    {"samples", NULL}, {"percent", NULL}, {"caller", NULL}, {"callee", NULL}};

// A call, or with PS_NO_ID for its caller and site, a function.
struct call {
    uint32_t caller, site, callee;
    uint32_t thread; // 0, unless idle threads are still to be left out
};

struct count {
    uint64_t samples, self;
    uint64_t last_stack; // that counted here, so that recursion counts once
};

struct ps_calls {
    struct ps_calls_options options;
    struct ps_overview *overview;
    struct ps_label_table *labels;
    struct ps_stack_table *stacks;
    struct ps_query_set queries;
    bool is_survey; // brief text of all functions, which leaves out idle threads and ranks by self time
    struct ps_trimmer *trimmer;
    struct ps_idle_threads idle;
    uint64_t idle_samples;
    struct ps_map *counts;
    uint64_t stack_count;
};

// Counting

static struct count *count_once(struct ps_calls *calls, struct call call, const struct ps_stack *stack)
{
    call.thread = stack->thread;
    struct count *count = ps_map_at(calls->counts, PS_KEY(call));
    if (count->last_stack != calls->stack_count)
        count->samples += stack->samples;
    count->last_stack = calls->stack_count;
    return count;
}

static void count_stack(void *context, const struct ps_stack *stack)
{
    struct ps_calls *calls = context;
    const size_t leaf = stack->depth - 1, first = calls->options.leaves && leaf > 0 ? leaf - 1 : 0;
    calls->stack_count++;
    // A function whose calls do not count is still one that can be asked for.
    for (size_t i = 0; i < first && calls->queries.count > 0; i++)
        ps_map_at(calls->counts, PS_KEY(((struct call){PS_NO_ID, PS_NO_ID, ps_stack_label(stack, i), 0})));
    for (size_t i = first; i < leaf; i++) {
        const uint32_t caller = ps_stack_label(stack, i);
        const uint32_t site = ps_stack_table_site_label(calls->stacks, stack, i);
        count_once(calls, (struct call){PS_NO_ID, PS_NO_ID, caller, 0}, stack);
        count_once(calls, (struct call){caller, site, ps_stack_label(stack, i + 1), 0}, stack);
    }
    count_once(calls, (struct call){PS_NO_ID, PS_NO_ID, ps_stack_label(stack, leaf), 0}, stack)->self +=
        stack->samples;
}

static bool take_sample(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    struct ps_calls *calls = context;
    // Ranking takes as much room again.
    if (!ps_label_table_check(calls->labels, 2 * ps_map_bytes(calls->counts), error))
        return false;
    sample = ps_trimmer_sample(calls->trimmer, sample);
    const struct ps_thread_info *thread = ps_overview_sample(calls->overview, sample, error);
    if (!thread)
        return false;
    if (!ps_is_left_out(sample))
        ps_stack_table_add(calls->stacks, calls->is_survey ? thread->index : 0, sample, NULL);
    return true;
}

static bool take_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    const struct ps_calls *calls = context;
    if (!ps_overview_note(calls->overview, note, error))
        return false;
    ps_trimmer_note(calls->trimmer, note);
    ps_query_set_note(&calls->queries, note);
    return true;
}

struct ps_sink ps_calls_sink(struct ps_calls *calls)
{
    return (struct ps_sink){calls, take_note, take_sample, .ignores_words = !calls->options.exact};
}

struct ps_calls *ps_calls_create(const struct ps_calls_options *options)
{
    struct ps_calls *calls = ps_alloc(1, sizeof *calls);
    *calls = (struct ps_calls){
        .options = *options, .overview = ps_overview_create(), .labels = ps_label_table_create()};
    calls->stacks = ps_stack_table_create(
        (struct ps_stack_options){calls->labels, options->exact ? PS_STACK_CALL_SITES : PS_STACK_LABELS,
                                  .is_bounded = true, count_stack, calls});
    calls->queries = ps_query_set_start(options->functions, options->function_count, calls->overview);
    calls->counts = ps_map_create(sizeof(struct count));
    calls->is_survey = ps_table_is_brief(&options->style) && options->function_count == 0;
    if (calls->is_survey && !options->exact)
        calls->trimmer = ps_trimmer_create(&options->style);
    return calls;
}

void ps_calls_destroy(struct ps_calls *calls)
{
    if (!calls)
        return;
    ps_map_destroy(calls->counts);
    ps_trimmer_destroy(calls->trimmer);
    ps_query_set_free(&calls->queries);
    ps_stack_table_destroy(calls->stacks);
    ps_label_table_destroy(calls->labels);
    ps_overview_destroy(calls->overview);
    free(calls);
}

// Ranking

static struct call call_of(const struct ps_calls *calls, uint32_t id)
{
    return *(const struct call *)ps_map_key_struct(calls->counts, id);
}

static void merge_busy_threads(struct ps_calls *calls)
{
    const struct ps_overview *overview = calls->overview;
    for (uint32_t rank = 0; rank < ps_overview_thread_count(overview); rank++) {
        const struct ps_thread_info *thread = ps_overview_thread(overview, rank);
        if (!ps_overview_is_idle(overview, thread))
            continue;
        ps_idle_threads_add(&calls->idle, thread->tid);
        calls->idle_samples += thread->samples - thread->left_out;
    }
    struct ps_map *merged = ps_map_create(sizeof(struct count));
    for (uint32_t id = 0; id < ps_map_count(calls->counts); id++) {
        struct call call = call_of(calls, id);
        if (ps_overview_is_idle(overview,
                                ps_overview_thread(overview, ps_overview_rank(overview, call.thread))))
            continue;
        call.thread = 0;
        const struct count *part = ps_map_value(calls->counts, id);
        struct count *sum = ps_map_at(merged, PS_KEY(call));
        sum->samples += part->samples;
        sum->self += part->self;
    }
    ps_map_destroy(calls->counts);
    calls->counts = merged;
}

static bool is_selected(const struct ps_calls *calls, uint32_t label)
{
    return ps_query_set_search(&calls->queries, ps_label_table_text(calls->labels, label));
}

// Returns each label's rank in byte order, from 1, for the caller to free.
static uint32_t *rank_labels(const struct ps_label_table *labels)
{
    struct ps_ranking ranking = {0};
    for (uint32_t id = 0; id < ps_label_table_count(labels); id++)
        ps_ranking_add(&ranking, (struct ps_ranked){.name = ps_label_table_text(labels, id), .id = id});
    ps_ranking_sort(&ranking);
    uint32_t *ranks = ps_alloc(ranking.count, sizeof *ranks);
    for (uint32_t i = 0; i < ranking.count; i++)
        ranks[ranking.rows[i].id] = i + 1;
    free(ranking.rows);
    return ranks;
}

// Returns a short name for each count, which sorts as its caller's and then its callee's label do.
static struct ps_map *name_calls(const struct ps_calls *calls)
{
    struct ps_map *names = ps_map_create(0);
    uint32_t *ranks = rank_labels(calls->labels);
    for (uint32_t id = 0; id < ps_map_count(calls->counts); id++) {
        const struct call call = call_of(calls, id);
        const uint32_t name[] = {htonl(call.site == PS_NO_ID ? 0 : ranks[call.site]),
                                 htonl(ranks[call.callee]), id};
        ps_map_add(names, PS_KEY(name), NULL);
    }
    free(ranks);
    return names;
}

static void rank_in(struct ps_ranking *ranking, struct ps_ranked row, enum group group, uint32_t function)
{
    row.group = ps_ranking_key(group, function);
    ps_ranking_add(ranking, row);
}

static void rank_count(const struct ps_calls *calls, struct ps_ranking *ranking, struct ps_ranked row)
{
    const struct call call = call_of(calls, row.id);
    if (call.caller == PS_NO_ID) {
        const struct count *count = ps_map_value(calls->counts, row.id);
        // By inclusive samples alone, the first screen would be main and the functions just below it.
        if (calls->is_survey && calls->options.callers)
            row.count = ps_ranking_key((uint32_t)PS_MIN(count->self, UINT32_MAX),
                                       (uint32_t)PS_MIN(count->samples, UINT32_MAX));
        if (is_selected(calls, call.callee))
            rank_in(ranking, row, FUNCTIONS, 0);
        return;
    }
    const bool as_caller = calls->options.callers && is_selected(calls, call.callee);
    const bool as_callee = calls->options.callees && is_selected(calls, call.caller);
    if (as_caller || as_callee)
        rank_in(ranking, row, CALLS, 0);
    if (as_caller)
        rank_in(ranking, row, CALLERS, call.callee);
    if (as_callee)
        rank_in(ranking, row, CALLEES, call.caller);
}

static struct ps_ranking rank_counts(const struct ps_calls *calls, const struct ps_map *names)
{
    struct ps_ranking ranking = {0};
    for (uint32_t id = 0; id < ps_map_count(calls->counts); id++) {
        const struct count *count = ps_map_value(calls->counts, id);
        rank_count(calls, &ranking, (struct ps_ranked){0, count->samples, ps_map_key(names, id), id});
    }
    ps_ranking_sort(&ranking);
    return ranking;
}

// Printing

static struct ps_text description_of(const struct ps_calls *calls, uint32_t label)
{
    return ps_overview_description(calls->overview, ps_label_table_text(calls->labels, label));
}

static const char *described(const struct ps_calls *calls, struct ps_table *table, uint32_t label,
                             size_t taken)
{
    return ps_table_described(table, ps_label_table_text(calls->labels, label), description_of(calls, label),
                              taken);
}

static void write_calls(const struct ps_calls *calls, const struct ps_ranking *ranking,
                        struct ps_table *table)
{
    const struct ps_ranking rows = ps_ranking_group(ranking, ps_ranking_key(CALLS, 0));
    for (size_t i = 0; i < PS_MIN(rows.count, ps_table_top(&calls->options.style, 0)); i++) {
        const struct call call = call_of(calls, rows.rows[i].id);
        const struct ps_cell cells[] = {
            ps_cell_count(rows.rows[i].count),
            ps_cell_real(ps_percent(rows.rows[i].count, ps_overview_counted_samples(calls->overview))),
            ps_cell_text(ps_label_table_text(calls->labels, call.site)),
            ps_cell_text(ps_label_table_text(calls->labels, call.callee)),
        };
        ps_table_open_row(table, cells);
        if (calls->options.style.format == PS_TABLE_JSON) {
            ps_table_text_member(table, "caller_description", description_of(calls, call.caller));
            ps_table_text_member(table, "callee_description", description_of(calls, call.callee));
        }
        ps_table_close_object(table);
    }
}

static void write_neighbours(const struct ps_calls *calls, const struct ps_ranking *ranking,
                             struct ps_table *table, const struct ps_ranked *function, enum group side)
{
    const struct ps_ranking rows =
        ps_ranking_group(ranking, ps_ranking_key(side, call_of(calls, function->id).callee));
    const uint64_t top =
        ps_table_top(&calls->options.style, calls->queries.count ? UINT64_MAX : USUAL_NEIGHBOURS);
    const size_t shown = PS_MIN(rows.count, top);
    const struct count *whole = ps_map_value(calls->counts, function->id);
    if (rows.count > 0)
        ps_table_headings(table, side == CALLERS ? "Called by" : "Calls");
    for (size_t i = 0; i < shown; i++) {
        const struct call call = call_of(calls, rows.rows[i].id);
        char *name = side == CALLERS || call.site == call.caller
                         ? ps_format("%s", described(calls, table, side == CALLERS ? call.site : call.callee,
                                                     ps_table_indent(table)))
                         : ps_table_call(table, ps_label_table_text(calls->labels, call.callee),
                                         ps_label_table_text(calls->labels, call.site));
        const struct ps_cell cells[] = {
            ps_cell_count(rows.rows[i].count),
            ps_cell_real(ps_percent(rows.rows[i].count, whole->samples)),
            ps_cell_text(ps_text_of(name)),
        };
        ps_table_row(table, cells);
        free(name);
    }
    ps_table_left_out(table, rows.count - shown);
}

static void write_functions(const struct ps_calls *calls, const struct ps_ranking *ranking,
                            struct ps_table *table)
{
    static const struct ps_column columns[] = {{NULL, "samples"}, {NULL, "% of it"}, {NULL, ""}};
    const uint64_t total = ps_overview_counted_samples(calls->overview) - calls->idle_samples;
    const struct ps_ranking rows = ps_ranking_group(ranking, ps_ranking_key(FUNCTIONS, 0));
    const size_t shown = PS_MIN(
        rows.count, ps_table_top(&calls->options.style, calls->queries.count ? UINT64_MAX : USUAL_TOP));
    struct ps_table *aside = ps_table_aside(table, columns, PS_COUNT(columns));
    ps_table_fit(aside, (struct ps_cell[PS_COUNT(columns)]){ps_cell_count(total)});
    if (total > 0)
        ps_table_fact(aside, "Samples", "%" PRIu64 ", of all %sthreads together%s", total,
                      calls->idle.count ? "busy " : "",
                      calls->options.leaves ? "; only the innermost call of each counts" : "");
    ps_idle_threads_write(&calls->idle, aside);
    for (const struct ps_ranked *row = rows.rows; shown > 0 && row < rows.rows + shown; row++) {
        const struct count *count = ps_map_value(calls->counts, row->id);
        ps_table_gap(aside);
        ps_table_title(aside, "%s: %" PRIu64 " sample%s (%.2f%%), %" PRIu64 " in itself",
                       described(calls, aside, call_of(calls, row->id).callee, strlen("== :")),
                       count->samples, ps_plural(count->samples), ps_percent(count->samples, total),
                       count->self);
        write_neighbours(calls, ranking, aside, row, CALLERS);
        write_neighbours(calls, ranking, aside, row, CALLEES);
    }
    ps_table_gap(aside);
    if (shown < rows.count)
        ps_table_line(aside, "... and %zu more (see --top and --function)", rows.count - shown);
    ps_table_end_aside(aside);
}

bool ps_calls_write(struct ps_calls *calls, struct ps_output *output, struct ps_error *error)
{
    ps_stack_table_flush(calls->stacks);
    ps_overview_finish(calls->overview);
    if (calls->is_survey)
        merge_busy_threads(calls);
    struct ps_map *names = name_calls(calls);
    struct ps_ranking ranking = rank_counts(calls, names);
    bool ok =
        ps_overview_sample_count(calls->overview) == 0 || ps_query_set_check(&calls->queries, true, error);
    if (ok) {
        struct ps_table *table =
            ps_table_start(output, &calls->options.style, call_columns, PS_COUNT(call_columns));
        ps_overview_write(calls->overview, table, error);
        if (calls->options.style.format == PS_TABLE_TEXT)
            write_functions(calls, &ranking, table);
        else
            write_calls(calls, &ranking, table);
        ok = ps_table_finish(table, error);
    }
    free(ranking.rows);
    ps_map_destroy(names);
    return ok;
}
