// The stack table behind ps-fold and every export: each distinct stack once, known by a number.
#ifndef PROFSTREAM_PROFILE_STACK_TABLE_H
#define PROFSTREAM_PROFILE_STACK_TABLE_H

#include "profstream/profile/stacks.h"

// What tells two frames apart.
enum ps_stack_detail {
    PS_STACK_LABELS, // the label alone, and a frame's id is its label's
    PS_STACK_SITES,  // all of a struct ps_stack_site; samples must come with their words
};

struct ps_stack_site {
    uint64_t address; // as ps_sites_pack gives it; 0 for a caller when the words do not fit the stack
    uint32_t label;
    uint32_t flags; // of a leaf: its sample's PS_FLAG_OUTSIDE and PS_FLAG_WAITING
};

struct ps_stack {
    uint32_t thread;
    struct ps_text frames; // ids, outermost first; valid until the next sample is added
    size_t depth;          // at least 1
    uint64_t samples;
};

static inline uint32_t ps_stack_frame_id(const struct ps_stack *stack, size_t index)
{
    uint32_t id;
    memcpy(&id, stack->frames.bytes + index * sizeof id, sizeof id);
    return id;
}

// Memory follows the distinct stacks, at four bytes a frame. All ids are dense from 0, in order of arrival.
struct ps_stack_table;

struct ps_stack_table *ps_stack_table_create(enum ps_stack_detail detail);
void ps_stack_table_destroy(struct ps_stack_table *table);

// Counts a resolved sample, and returns its stack's id. `thread` is any number that the caller groups by.
uint32_t ps_stack_table_add(struct ps_stack_table *table, uint32_t thread, const struct ps_sample *sample);

uint32_t ps_stack_table_count(const struct ps_stack_table *table);
struct ps_stack ps_stack_table_stack(const struct ps_stack_table *table, uint32_t id);
const struct ps_label_table *ps_stack_table_labels(const struct ps_stack_table *table);

// There are sites only with PS_STACK_SITES.
uint32_t ps_stack_table_site_count(const struct ps_stack_table *table);
struct ps_stack_site ps_stack_table_site(const struct ps_stack_table *table, uint32_t frame_id);

#endif
