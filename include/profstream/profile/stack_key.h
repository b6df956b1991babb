// Whole stacks as keys of a map, and their order in folded output.
#ifndef PROFSTREAM_PROFILE_STACK_KEY_H
#define PROFSTREAM_PROFILE_STACK_KEY_H

#include "profstream/profile/stacks.h"

// Returns the thread and then the label ids, held in `scratch`.
struct ps_text ps_stack_key(const struct ps_stack_count *stack, struct ps_buffer *scratch);

// Removes the first number of a key, and returns it.
uint32_t ps_stack_key_take(struct ps_text *ids);

// A stack's place in the output.
struct ps_stack_line {
    const struct ps_label_table *names;
    struct ps_text labels; // ids
    uint32_t thread_rank, id;
};

// By thread, and then in the byte order of the stacks' text.
void ps_stack_lines_sort(struct ps_stack_line *lines, size_t count);

#endif
