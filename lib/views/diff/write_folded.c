// Writing `STACK BEFORE AFTER`, for differential flame graphs.
#include "write.h"

#include "profstream/base/alloc.h"
#include "profstream/profile/stack_key.h"

static const struct ps_thread_info *thread_of(const struct ps_diff *diff, uint32_t role_id)
{
    const struct ps_role *role = ps_map_value(diff->match.roles, role_id);
    return role->first[role->threads[PS_DIFF_AFTER] ? PS_DIFF_AFTER : PS_DIFF_BEFORE];
}

// Turns a side's key into one that both share.
static void translate(const struct ps_diff *diff, size_t side, struct ps_text key, struct ps_buffer *shared)
{
    shared->length = 0;
    ps_buffer_add(shared, PS_KEY(diff->match.role_of[side][ps_stack_key_take(&key)]));
    while (key.length > 0)
        ps_buffer_add(shared, PS_KEY(diff->match.name_of[side][ps_stack_key_take(&key)]));
}

// Returns a map from shared keys to both sides' costs, in samples of the later stream.
static struct ps_map *join_stacks(const struct ps_diff *diff)
{
    struct ps_map *joined = ps_map_create(PS_DIFF_SIDES * sizeof(double));
    struct ps_buffer key = {0};
    const double unit = ps_side_unit(diff->sides[PS_DIFF_AFTER], diff->per_frame);
    for (size_t side = 0; side < PS_DIFF_SIDES; side++) {
        const struct ps_map *stacks = diff->sides[side]->stacks;
        for (uint32_t id = 0; id < ps_map_count(stacks); id++) {
            translate(diff, side, ps_map_key(stacks, id), &key);
            double *costs = ps_map_at(joined, ps_buffer_text(&key));
            costs[side] +=
                unit > 0 ? ps_side_value(diff->sides[side], ps_map_value(stacks, id), diff->per_frame) / unit
                         : 0;
        }
    }
    ps_buffer_free(&key);
    return joined;
}

// Adds a number without the zeros that would end it. A rare stack of a much longer stream must not vanish.
static void add_cost(struct ps_buffer *out, double cost)
{
    ps_buffer_format(out, " %.*f", cost < 1 ? 6 : 2, cost);
    while (out->bytes[out->length - 1] == '0')
        out->length--;
    out->length -= out->bytes[out->length - 1] == '.';
}

static void add_line(const struct ps_diff *diff, struct ps_text key, const double *costs,
                     struct ps_buffer *out)
{
    const uint32_t role_id = ps_stack_key_take(&key);
    const struct ps_role *role = ps_map_value(diff->match.roles, role_id);
    // The id of a thread that is gone may be another's now.
    if (!diff->options.merge_threads)
        ps_buffer_format(out, "thread %u%s;", (unsigned)thread_of(diff, role_id)->tid,
                         role->threads[PS_DIFF_AFTER] ? "" : " [only before]");
    while (key.length > 0) {
        ps_buffer_add(out, ps_label_table_text(diff->match.names, ps_stack_key_take(&key)));
        if (key.length > 0)
            ps_buffer_add_byte(out, ';');
    }
    add_cost(out, costs[PS_DIFF_BEFORE]);
    add_cost(out, costs[PS_DIFF_AFTER]);
    ps_buffer_add_byte(out, '\n');
}

bool ps_diff_write_folded(const struct ps_diff *diff, struct ps_output *output, struct ps_error *error)
{
    struct ps_map *joined = join_stacks(diff);
    const uint32_t count = ps_map_count(joined);
    struct ps_stack_line *lines = ps_alloc(count, sizeof *lines);
    for (uint32_t id = 0; id < count; id++) {
        struct ps_text key = ps_map_key(joined, id);
        const uint32_t role = ps_stack_key_take(&key);
        lines[id] = (struct ps_stack_line){diff->match.names, key, role, id};
    }
    ps_stack_lines_sort(lines, count);
    bool ok = true;
    for (const struct ps_stack_line *line = lines; ok && line < lines + count; line++) {
        add_line(diff, ps_map_key(joined, line->id), ps_map_value(joined, line->id), &output->buffer);
        ok = ps_output_drain(output, error);
    }
    free(lines);
    ps_map_destroy(joined);
    return ok;
}
