// Writing `STACK BEFORE AFTER`, for differential flame graphs.
#include "write.h"

#include "profstream/base/alloc.h"

// Adds a side's stacks to `joined` under the roles and names that both sides share, and sums their costs by
// the joined id. Costs are in samples of the later stream.
static void join_side(const struct ps_diff *diff, size_t side, struct ps_stack_table *joined, double *costs)
{
    const struct ps_side *own = diff->sides[side];
    const double unit = ps_side_unit(diff->sides[PS_DIFF_AFTER], diff->per_frame);
    uint32_t *names = NULL;
    size_t capacity = 0;
    for (uint32_t id = 0; id < ps_stack_table_count(own->stacks); id++) {
        const struct ps_stack stack = ps_stack_table_stack(own->stacks, id);
        names = ps_grow(names, &capacity, stack.depth, sizeof *names);
        for (size_t i = 0; i < stack.depth; i++)
            names[i] = diff->match.name_of[side][stack.frames[i]];
        const uint32_t role = diff->match.role_of[side][stack.thread];
        const uint32_t shared = ps_stack_table_add_labels(joined, role, names, stack.depth);
        if (unit > 0)
            costs[shared] += ps_side_value(own, &own->costs[id], diff->per_frame) / unit;
    }
    free(names);
}

// Adds a number without the zeros that would end it. A rare stack of a much longer stream must not vanish.
static void add_cost(struct ps_buffer *out, double cost)
{
    ps_buffer_format(out, " %.*f", cost < 1 ? 6 : 2, cost);
    while (out->bytes[out->length - 1] == '0')
        out->length--;
    out->length -= out->bytes[out->length - 1] == '.';
}

// A thread that is gone is marked, since its id may be another's now.
static void add_thread(const struct ps_role *role, struct ps_buffer *out)
{
    if (role->threads[PS_DIFF_AFTER])
        ps_buffer_format(out, "thread %u;", (unsigned)role->first[PS_DIFF_AFTER]->tid);
    else
        ps_buffer_format(out, "thread %u [only before];", (unsigned)role->first[PS_DIFF_BEFORE]->tid);
}

bool ps_diff_write_folded(const struct ps_diff *diff, struct ps_output *output, struct ps_error *error)
{
    struct ps_stack_table *joined =
        ps_stack_table_create((struct ps_stack_options){.labels = diff->match.names});
    const size_t most = diff->sides[PS_DIFF_BEFORE]->cost_count + diff->sides[PS_DIFF_AFTER]->cost_count;
    double *before = ps_alloc(most, sizeof *before), *after = ps_alloc(most, sizeof *after);
    join_side(diff, PS_DIFF_BEFORE, joined, before);
    join_side(diff, PS_DIFF_AFTER, joined, after);
    uint32_t *ids = ps_stack_table_order(joined, diff->match.names, NULL);
    bool ok = true;
    for (uint32_t i = 0; ok && i < ps_stack_table_count(joined); i++) {
        const struct ps_stack stack = ps_stack_table_stack(joined, ids[i]);
        if (!diff->options.merge_threads)
            add_thread(ps_map_value(diff->match.roles, stack.thread), &output->buffer);
        ps_stack_table_format(joined, &stack, &output->buffer);
        add_cost(&output->buffer, before[ids[i]]);
        add_cost(&output->buffer, after[ids[i]]);
        ps_buffer_add_byte(&output->buffer, '\n');
        ok = ps_output_drain(output, error);
    }
    free(ids);
    free(before);
    free(after);
    ps_stack_table_destroy(joined);
    return ok;
}
