// Packing stacks into keys, and ordering them.
#include "profstream/profile/stack_key.h"

#include "profstream/base/alloc.h"

struct ps_text ps_stack_key(const struct ps_stack_count *stack, struct ps_buffer *scratch)
{
    scratch->length = 0;
    ps_buffer_add(scratch, PS_KEY(stack->thread));
    ps_buffer_add(scratch, (struct ps_text){(const char *)stack->labels, stack->depth * sizeof(uint32_t)});
    return ps_buffer_text(scratch);
}

uint32_t ps_stack_key_take(struct ps_text *ids)
{
    uint32_t id;
    memcpy(&id, ids->bytes, sizeof id);
    *ids = (struct ps_text){ids->bytes + sizeof id, ids->length - sizeof id};
    return id;
}

// The byte at `at` of a stack's text that goes on from `label`, or -1 at its end.
static int byte_at(struct ps_text label, size_t at, bool has_more)
{
    if (at < label.length)
        return (uint8_t)label.bytes[at];
    return has_more ? ';' : -1;
}

// Gives the byte order of the stacks' text, without spelling them out.
static int compare_lines(const void *left, const void *right)
{
    struct ps_stack_line a = *(const struct ps_stack_line *)left, b = *(const struct ps_stack_line *)right;
    if (a.thread_rank != b.thread_rank)
        return PS_COMPARE(a.thread_rank, b.thread_rank);
    while (a.labels.length > 0 && b.labels.length > 0) {
        const uint32_t a_id = ps_stack_key_take(&a.labels), b_id = ps_stack_key_take(&b.labels);
        if (a_id == b_id)
            continue;
        const struct ps_text x = ps_label_table_text(a.names, a_id), y = ps_label_table_text(a.names, b_id);
        const size_t shared = PS_MIN(x.length, y.length);
        const int order = memcmp(x.bytes, y.bytes, shared);
        return order ? order
                     : byte_at(x, shared, a.labels.length > 0) - byte_at(y, shared, b.labels.length > 0);
    }
    return PS_COMPARE(a.labels.length, b.labels.length);
}

void ps_stack_lines_sort(struct ps_stack_line *lines, size_t count)
{
    ps_sort(lines, count, sizeof *lines, compare_lines);
}
