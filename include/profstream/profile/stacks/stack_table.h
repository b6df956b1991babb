// The stack table, through which the views count samples. It keeps each distinct stack once, under an id.
//
// Taking a stack's text apart costs a lookup for every stack frame, but the same stacks come again and again.
// So the table remembers the hashes that it has seen lately, and most samples cost one lookup. A view that
// prints whole stacks reads them by id at the end. A view that only sums them into rows asks for a bounded
// table, which hands its stacks to a visitor and starts again whenever it is full.
#ifndef PROFSTREAM_PROFILE_STACK_TABLE_H
#define PROFSTREAM_PROFILE_STACK_TABLE_H

#include "profstream/profile/overview/overview.h"
#include "profstream/profile/stacks/label_table.h"
#include "profstream/stream/label.h"

// Stands for the innermost function of a sample that has none.
#define PS_LABEL_NO_CALLER "[no game caller found]"

// What tells two stack frames apart. To keep sites, the samples must come with their words.
enum ps_stack_detail {
    PS_STACK_LABELS,     // the label alone, so a stack frame's id is its label's id
    PS_STACK_CALL_SITES, // also the return address in each caller
    PS_STACK_SITES,      // also the address of the leaf
};

struct ps_stack_site {
    uint64_t address; // as ps_sites_pack gives it, or 0 if it is unknown or not kept
    uint32_t label;
    uint32_t flags; // the stack's flags for a leaf, and 0 for a caller
};

// Its pointers are valid until the next stack is added.
struct ps_stack {
    uint32_t thread;
    bool outside;           // the leaf is no function of the program; set only if the table keeps that flag
    bool has_addresses;     // the table keeps sites, and the sample had one word for each caller
    const uint32_t *frames; // ids, outermost first
    size_t depth;           // at least 1
    uint64_t samples;
    const struct ps_stack_site *sites; // indexed by those ids, or NULL with PS_STACK_LABELS
};

// Returns the label of the function at `index` in the stack.
static inline uint32_t ps_stack_label(const struct ps_stack *stack, size_t index)
{
    return stack->sites ? stack->sites[stack->frames[index]].label : stack->frames[index];
}

struct ps_stack_options {
    struct ps_label_table *labels; // must outlive the table
    enum ps_stack_detail detail;
    uint32_t flags; // the sample flags that tell two stacks apart
    bool is_bounded;
    void (*visit)(void *context, const struct ps_stack *stack); // called by a flush; may be NULL
    void *context;
};

struct ps_stack_table;

struct ps_stack_table *ps_stack_table_create(struct ps_stack_options options);
void ps_stack_table_destroy(struct ps_stack_table *table);

// Counts a resolved sample, and returns its stack's id. `thread` is any number that the caller groups by. Ids
// count from 0 in order of arrival. A bounded table may flush itself first. `is_new`, if not NULL, says
// whether this is the stack's first sample under that id.
uint32_t ps_stack_table_add(struct ps_stack_table *table, uint32_t thread, const struct ps_sample *sample,
                            bool *is_new);

// Returns the id of the stack that has these labels, and counts no sample. It needs PS_STACK_LABELS.
uint32_t ps_stack_table_add_labels(struct ps_stack_table *table, uint32_t thread, const uint32_t *labels,
                                   size_t depth);

// Says whether a bounded table would flush itself now, for a caller that must choose the moment.
bool ps_stack_table_is_full(const struct ps_stack_table *table);

// Visits every stack, and then forgets them all.
// So one stack may be visited many times, and its counts add up.
void ps_stack_table_flush(struct ps_stack_table *table);

uint32_t ps_stack_table_count(const struct ps_stack_table *table);
struct ps_stack ps_stack_table_stack(const struct ps_stack_table *table, uint32_t id);

// Sites and their ids survive a flush.
uint32_t ps_stack_table_site_count(const struct ps_stack_table *table);
struct ps_stack_site ps_stack_table_site(const struct ps_stack_table *table, uint32_t id);

// Like ps_stack_label, but a stack that has addresses gives a label such as `Update+0x1c (0x40201c)`.
uint32_t ps_stack_table_site_label(struct ps_stack_table *table, const struct ps_stack *stack, size_t index);

// Returns all ids in the order of folded output, for the caller to free: by thread, then in the byte order of
// the stacks' text. Threads go by their rank in `overview`, or by number if it is NULL. It needs
// PS_STACK_LABELS, and the table's own `labels`.
uint32_t *ps_stack_table_order(const struct ps_stack_table *table, const struct ps_label_table *labels,
                               const struct ps_overview *overview);

// Adds the stack's labels, joined by `;`.
void ps_stack_table_format(const struct ps_stack_table *table, const struct ps_stack *stack,
                           struct ps_buffer *out);

#endif
