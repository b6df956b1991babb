// Counting one stream of a comparison, batch by batch.
#include "side.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/label.h"

// The leader of a Boyer-Moore majority vote on a thread's outermost function.
struct root {
    uint32_t label;
    uint64_t lead;
};

// Fills `side->kept`, and returns its length.
static size_t trim(struct ps_side *side, const struct ps_stack *stack)
{
    side->kept = ps_grow(side->kept, &side->kept_capacity, stack->depth, sizeof *side->kept);
    return ps_stack_trim(ps_overview_system(side->overview), side->labels, stack->frames,
                         stack->depth - stack->outside, side->kept);
}

// Call trim first. Every thread's whole stack starts in the same few functions of the system's.
static void vote_for_root(struct ps_side *side, const struct ps_stack *stack)
{
    const uint32_t label = stack->frames[side->kept[0]];
    struct root *root = ps_map_at(side->roots, PS_KEY(stack->thread));
    if (root->label == label)
        root->lead += stack->samples;
    else if (root->lead >= stack->samples)
        root->lead -= stack->samples;
    else
        *root = (struct root){label, stack->samples - root->lead};
}

static void count_row(struct ps_side *side, const struct ps_stack *stack, enum ps_side_table table,
                      uint32_t label)
{
    const struct ps_side_key key = {stack->thread, table, label};
    struct ps_side_row *row = ps_map_at(side->rows, PS_KEY(key));
    if (row->last_stack == side->stack_count)
        return;
    row->last_stack = side->stack_count;
    row->samples.in[side->batches.current] += stack->samples;
    ps_cost_add(&row->cost, side->overview, stack->samples);
}

static void count_stack(void *context, const struct ps_stack *stack)
{
    struct ps_side *side = context;
    const size_t function_count = stack->depth - stack->outside;
    const size_t kept_count = trim(side, stack);
    if (kept_count > 0)
        vote_for_root(side, stack);
    side->stack_count++;
    count_row(side, stack, PS_SIDE_SELF,
              stack->outside ? ps_label_table_add(side->labels, ps_text_of(PS_LABEL_OUTSIDE))
                             : stack->frames[function_count - 1]);
    for (size_t i = 0; i < function_count; i++)
        count_row(side, stack, PS_SIDE_INCLUSIVE, stack->frames[i]);
    for (size_t i = 0; i < kept_count; i++) {
        const struct ps_side_key key = {stack->thread, PS_SIDE_INCLUSIVE, stack->frames[side->kept[i]]};
        ((struct ps_side_row *)ps_map_get(side->rows, PS_KEY(key)))->is_plain = true;
    }
}

static void end_batch(struct ps_side *side)
{
    ps_stack_table_flush(side->stacks);
    if (!ps_batches_advance(&side->batches))
        return;
    for (uint32_t id = 0; id < ps_map_count(side->rows); id++)
        ps_series_halve(&((struct ps_side_row *)ps_map_value(side->rows, id))->samples);
}

static bool take_sample(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    struct ps_side *side = context;
    const struct ps_thread_info *thread = ps_overview_sample(side->overview, sample, error);
    if (!thread)
        return false;
    if (!side->keeps_stacks && ps_batches_is_cut(&side->batches, sample))
        end_batch(side);
    ps_batches_take(&side->batches, sample);
    if (ps_is_left_out(sample))
        return true;
    const uint32_t id = ps_stack_table_add(side->stacks, thread->index, sample, NULL);
    if (side->keeps_stacks) {
        side->costs = ps_extend(side->costs, &side->cost_count, &side->cost_capacity, (size_t)id + 1,
                                sizeof *side->costs);
        ps_cost_add(&side->costs[id], side->overview, 1);
    }
    // The comparison will hold each row twice more.
    return ps_label_table_check(side->labels, 3 * ps_map_bytes(side->rows), error);
}

static bool take_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    struct ps_side *side = context;
    if (note->kind == PS_NOTE_START && !side->keeps_stacks) {
        ps_stack_table_flush(side->stacks);
        side->batches.has_last = false;
    }
    return ps_overview_note(side->overview, note, error);
}

struct ps_sink ps_side_sink(struct ps_side *side)
{
    return (struct ps_sink){side, take_note, take_sample, .ignores_words = true};
}

struct ps_side *ps_side_create(bool keeps_stacks)
{
    struct ps_side *side = ps_alloc(1, sizeof *side);
    side->overview = ps_overview_create();
    side->labels = ps_overview_symbols(side->overview)->labels;
    side->rows = ps_map_create(sizeof(struct ps_side_row));
    side->keeps_stacks = keeps_stacks;
    side->roots = ps_map_create(sizeof(struct root));
    side->stacks = ps_stack_table_create((struct ps_stack_options){
        side->labels, PS_STACK_LABELS, PS_FLAG_OUTSIDE, .is_bounded = !keeps_stacks, count_stack, side});
    return side;
}

void ps_side_destroy(struct ps_side *side)
{
    if (!side)
        return;
    free(side->costs);
    free(side->kept);
    ps_map_destroy(side->roots);
    ps_map_destroy(side->rows);
    ps_stack_table_destroy(side->stacks);
    ps_overview_destroy(side->overview);
    free(side);
}

void ps_side_finish(struct ps_side *side)
{
    if (!side->keeps_stacks)
        ps_stack_table_flush(side->stacks);
    for (uint32_t id = 0; id < ps_stack_table_count(side->stacks); id++) {
        const struct ps_stack stack = ps_stack_table_stack(side->stacks, id);
        if (trim(side, &stack) > 0)
            vote_for_root(side, &stack);
    }
    ps_overview_finish(side->overview);
}

uint32_t ps_side_root(const struct ps_side *side, uint32_t thread)
{
    const struct root *root = ps_map_get(side->roots, PS_KEY(thread));
    return root ? root->label : PS_NO_ID;
}

double ps_side_value(const struct ps_side *side, const struct ps_cost *cost, bool per_frame)
{
    const struct ps_span span = ps_overview_span(side->overview);
    const double ms = ps_cost_ms(cost, side->overview);
    if (per_frame)
        return ps_ratio(ms, span.frames);
    return span.us ? ps_ratio(100 * 1000 * ms, span.us) : ps_percent(cost->samples, span.ticks);
}

double ps_side_unit(const struct ps_side *side, bool per_frame)
{
    const struct ps_span span = ps_overview_span(side->overview);
    return ps_ratio(per_frame ? ps_ratio((double)span.us / 1000, span.frames) : 100, span.ticks);
}
