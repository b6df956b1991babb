// Counting samples by their stack.
#ifndef PROFSTREAM_PROFILE_STACKS_H
#define PROFSTREAM_PROFILE_STACKS_H

#include "profstream/profile/label_table.h"
#include "profstream/stream/label.h"
#include "profstream/stream/sample.h"

// What stands for the innermost function of a sample that has none.
#define PS_LABEL_NO_CALLER "[no game caller found]"

// Some samples of one thread, all with one stack.
struct ps_stack_count {
    uint32_t thread;
    bool outside;           // the leaf is no function of the program
    const uint32_t *labels; // outermost first; valid during the call that delivers them
    size_t depth;           // at least 1
    uint64_t samples;
    const uint64_t *addresses; // one for each label, if counted by address and the words fit the stack
};

typedef void ps_stack_visitor(void *context, const struct ps_stack_count *stack);

// Counts samples by thread and stack at one hash lookup each, in bounded memory: when full, it hands its
// counts to `visit` and starts again. So one stack may be delivered many times, and its counts add up.
struct ps_stack_cache;

// `labels` must outlive the cache.
struct ps_stack_cache *ps_stack_cache_create(struct ps_label_table *labels, ps_stack_visitor *visit,
                                             void *context);
void ps_stack_cache_destroy(struct ps_stack_cache *cache);

// Counts a resolved sample. `thread` is any number that the caller groups by.
void ps_stack_cache_add(struct ps_stack_cache *cache, uint32_t thread, const struct ps_sample *sample);

// The same, keeping apart the samples whose addresses differ. The sample must have its words.
void ps_stack_cache_add_by_address(struct ps_stack_cache *cache, uint32_t thread,
                                   const struct ps_sample *sample);

// Delivers what is still held.
void ps_stack_cache_flush(struct ps_stack_cache *cache);

#endif
