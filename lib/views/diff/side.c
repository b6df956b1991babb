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

static void note_leaf(struct ps_side *side, const struct ps_stack *stack)
{
    const uint32_t leaf = stack->frames[stack->depth - 1];
    if (ps_code_kind_at(ps_overview_system(side->overview), side->labels, leaf) < PS_CODE_SYSTEM)
        return;
    side->has_system_outside |= stack->outside;
    side->has_system_function |= !stack->outside;
}

static void append(struct ps_id_list *list, uint32_t id)
{
    list->ids = ps_grow(list->ids, &list->capacity, list->count + 1, sizeof id);
    list->ids[list->count++] = id;
}

static void find_row(struct ps_side *side, struct ps_side_key key)
{
    append(&side->row_ids, ps_map_add(side->rows, PS_KEY(key), NULL));
}

// Returns the ids of the stack's rows.
static const uint32_t *rows_of(struct ps_side *side, struct ps_side_stack *known,
                               const struct ps_stack *stack)
{
    if (!known->has_rows) {
        known->has_rows = true;
        known->first_row = side->row_ids.count;
        const uint32_t self = stack->outside ? ps_label_table_add(side->labels, ps_text_of(PS_LABEL_OUTSIDE))
                                             : stack->frames[stack->depth - 1];
        find_row(side, (struct ps_side_key){stack->thread, PS_SIDE_SELF, self});
        for (size_t i = 0; i < stack->depth - stack->outside; i++)
            find_row(side, (struct ps_side_key){stack->thread, PS_SIDE_INCLUSIVE, stack->frames[i]});
    }
    return side->row_ids.ids + known->first_row;
}

static void extend_batch(struct ps_side_batch *batch, size_t count)
{
    batch->samples =
        ps_extend(batch->samples, &batch->count, &batch->capacity, count, sizeof *batch->samples);
}

static void count_stack(struct ps_side *side, uint32_t id)
{
    struct ps_stack stack = ps_stack_table_stack(side->stacks, id);
    stack.samples = side->known[id].samples;
    side->known[id].samples = 0;
    note_leaf(side, &stack);
    const size_t kept_count = trim(side, &stack);
    if (kept_count > 0)
        vote_for_root(side, &stack);
    const uint32_t *rows = rows_of(side, &side->known[id], &stack);
    struct ps_side_batch *batch = &side->by_batch[side->batches.current];
    extend_batch(batch, ps_map_count(side->rows));
    side->stack_count++;
    for (size_t i = 0; i <= stack.depth - stack.outside; i++) {
        struct ps_side_row *row = ps_map_value(side->rows, rows[i]);
        if (row->last_stack == side->stack_count)
            continue;
        row->last_stack = side->stack_count;
        batch->samples[rows[i]] += stack.samples;
        ps_cost_add(&row->cost, side->overview, stack.samples);
    }
    for (size_t i = 0; i < kept_count; i++)
        ((struct ps_side_row *)ps_map_value(side->rows, rows[1 + side->kept[i]]))->is_plain = true;
}

static void count_stacks(struct ps_side *side)
{
    for (size_t i = 0; i < side->uncounted.count; i++)
        count_stack(side, side->uncounted.ids[i]);
    side->uncounted.count = 0;
}

// The table is full, and calls this for each stack before it forgets them. The first call does all the work.
static void forget_stacks(void *context, const struct ps_stack *stack)
{
    (void)stack;
    struct ps_side *side = context;
    count_stacks(side);
    side->known_count = side->row_ids.count = 0;
}

static void end_batch(struct ps_side *side)
{
    count_stacks(side);
    if (!ps_batches_advance(&side->batches))
        return;
    for (size_t i = 0; i < PS_BATCHES; i += 2) {
        struct ps_side_batch first = side->by_batch[i], second = side->by_batch[i + 1];
        extend_batch(&first, second.count);
        for (size_t row = 0; row < second.count; row++)
            first.samples[row] += second.samples[row];
        free(second.samples);
        side->by_batch[i] = side->by_batch[i + 1] = (struct ps_side_batch){0};
        side->by_batch[i / 2] = first;
    }
}

static void add_sample(struct ps_side *side, uint32_t stack)
{
    if (side->keeps_stacks) {
        side->costs = ps_extend(side->costs, &side->cost_count, &side->cost_capacity, (size_t)stack + 1,
                                sizeof *side->costs);
        ps_cost_add(&side->costs[stack], side->overview, 1);
        return;
    }
    side->known = ps_extend(side->known, &side->known_count, &side->known_capacity, (size_t)stack + 1,
                            sizeof *side->known);
    if (side->known[stack].samples++ == 0)
        append(&side->uncounted, stack);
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
    add_sample(side, ps_stack_table_add(side->stacks, thread->index, sample, NULL));
    // The comparison will hold each row twice more, but not its batches.
    const size_t batch_bytes = ps_map_count(side->rows) * sizeof(struct ps_series);
    return ps_label_table_check(side->labels, 3 * ps_map_bytes(side->rows) + batch_bytes, error);
}

static bool take_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    struct ps_side *side = context;
    if (note->kind == PS_NOTE_START && !side->keeps_stacks) {
        count_stacks(side);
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
        side->labels, PS_STACK_LABELS, PS_FLAG_OUTSIDE, .is_bounded = !keeps_stacks, forget_stacks, side});
    return side;
}

void ps_side_destroy(struct ps_side *side)
{
    if (!side)
        return;
    for (size_t i = 0; i < PS_BATCHES; i++)
        free(side->by_batch[i].samples);
    free(side->known);
    free(side->row_ids.ids);
    free(side->uncounted.ids);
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
        note_leaf(side, &stack);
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

void ps_side_add_series(const struct ps_side *side, uint32_t row, struct ps_series *series)
{
    for (size_t i = 0; i < PS_BATCHES; i++)
        if (row < side->by_batch[i].count)
            series->in[i] += side->by_batch[i].samples[row];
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
