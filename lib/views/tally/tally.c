// Counting each thread's samples by function.
#include "model.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/label.h"

static void count_key(struct ps_tally *tally, const struct ps_stack *stack, struct row_key key)
{
    struct row *row = ps_map_at(tally->rows, PS_KEY(key));
    if (row->last_stack != tally->stack_count)
        ps_cost_add(&row->cost, tally->overview, stack->samples);
    row->last_stack = tally->stack_count;
}

static void count_row(struct ps_tally *tally, const struct ps_stack *stack, enum kind kind, uint32_t label)
{
    count_key(tally, stack, (struct row_key){stack->thread, kind, label, 0});
}

// Returns the name of a stack frame's row: its function, or its address.
static uint32_t row_label(struct ps_tally *tally, const struct ps_stack *stack, size_t index)
{
    return tally->options.by_address ? ps_stack_table_site_label(tally->stacks, stack, index)
                                     : stack->frames[index];
}

static void count_stack(void *context, const struct ps_stack *stack)
{
    struct ps_tally *tally = context;
    struct ps_cost *totals = tally->summaries[stack->thread].totals;
    const uint32_t leaf = ps_stack_label(stack, stack->depth - 1);
    const size_t function_count = stack->depth - stack->outside;
    tally->stack_count++;
    ps_cost_add(&totals[SAMPLES], tally->overview, stack->samples);
    if (stack->depth > 1)
        ps_cost_add(&totals[WITH_CALLER], tally->overview, stack->samples);
    // A trimmed stack may end in a function of the system's, which gets rows like any other.
    const bool is_api =
        stack->outside && tally->trimmer && !ps_text_ends(ps_label_table_text(tally->labels, leaf), "]");
    const size_t row_count = tally->options.by_address || is_api ? stack->depth : function_count;
    const uint32_t self =
        row_count < stack->depth ? tally->outside_label : row_label(tally, stack, row_count - 1);
    count_row(tally, stack, SELF, self);
    for (size_t i = 0; i < row_count; i++)
        count_row(tally, stack, INCLUSIVE, row_label(tally, stack, i));
    if (!stack->outside)
        return;
    ps_cost_add(&totals[OUTSIDE], tally->overview, stack->samples);
    count_row(tally, stack, CALLED_OUT,
              function_count ? row_label(tally, stack, function_count - 1) : tally->no_caller_label);
    if (tally->trimmer && function_count > 0)
        count_key(tally, stack,
                  (struct row_key){stack->thread, CALLER, stack->frames[function_count - 1], self});
    count_row(tally, stack, MODULE, ps_label_table_add_module(tally->labels, leaf));
}

static bool take_sample(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    struct ps_tally *tally = context;
    sample = ps_trimmer_sample(tally->trimmer, sample);
    const struct ps_thread_info *thread = ps_overview_sample(tally->overview, sample, error);
    if (!thread)
        return false;
    const uint32_t group = tally->options.merge_threads ? 0 : thread->index;
    tally->summaries = ps_extend(tally->summaries, &tally->summary_count, &tally->summary_capacity,
                                 (size_t)group + 1, sizeof *tally->summaries);
    struct summary *summary = &tally->summaries[group];
    if (ps_is_left_out(sample)) {
        summary->left_out++;
        summary->leaves_out_queued |= (sample->flags & PS_FLAG_QUEUED) != 0;
        return true;
    }
    summary->dropped += sample->dropped;
    if (sample->flags & PS_FLAG_BROKEN)
        ps_cost_add(&summary->totals[BROKEN], tally->overview, 1);
    else if (sample->flags & PS_FLAG_BY_RULE)
        summary->by_rule++;
    else if (sample->flags & PS_FLAG_CLOSE_GUESS)
        summary->close_guesses++;
    bool is_new;
    ps_stack_table_add(tally->stacks, group, sample, &is_new);
    return !is_new || ps_label_table_check(tally->labels, ps_map_bytes(tally->rows), error);
}

static bool take_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    struct ps_tally *tally = context;
    if (note->kind == PS_NOTE_START)
        ps_stack_table_flush(tally->stacks);
    ps_trimmer_note(tally->trimmer, note);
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
    tally->labels = ps_label_table_create();
    tally->trimmer = options->by_address ? NULL : ps_trimmer_create(&options->style);
    tally->symbols = options->counts ? ps_overview_symbols(tally->overview) : NULL;
    tally->stacks = ps_stack_table_create(
        (struct ps_stack_options){tally->labels, options->by_address ? PS_STACK_SITES : PS_STACK_LABELS,
                                  PS_FLAG_OUTSIDE, .is_bounded = true, count_stack, tally});
    tally->outside_label = ps_label_table_add(tally->labels, ps_text_of(PS_LABEL_OUTSIDE));
    tally->no_caller_label = ps_label_table_add(tally->labels, ps_text_of(PS_LABEL_NO_CALLER));
    tally->rows = ps_map_create(sizeof(struct row));
    return tally;
}

void ps_tally_destroy(struct ps_tally *tally)
{
    if (!tally)
        return;
    ps_map_destroy(tally->rows);
    free(tally->summaries);
    ps_trimmer_destroy(tally->trimmer);
    ps_stack_table_destroy(tally->stacks);
    ps_label_table_destroy(tally->labels);
    ps_overview_destroy(tally->overview);
    free(tally);
}
