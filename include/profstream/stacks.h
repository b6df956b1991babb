// Labels and stacks, each kept once and known by a number.
#ifndef PROFSTREAM_STACKS_H
#define PROFSTREAM_STACKS_H

#include "profstream/error.h"
#include "profstream/map.h"
#include "profstream/sample.h"

// What stands for the innermost function of a sample that has none.
#define PS_LABEL_NO_CALLER "[no game caller found]"

// Removes the innermost label from `*stack` and returns it. After the last, `*stack` is zeroed.
struct ps_text ps_stack_pop(struct ps_text *stack);

struct ps_labels;

struct ps_labels *ps_labels_create(void);
void ps_labels_destroy(struct ps_labels *labels);

// Returns the id, dense from 0, of `text` with its control characters made harmless.
uint32_t ps_labels_add(struct ps_labels *labels, struct ps_text text);

// Returns the id of an outside leaf's module alone: `[ntdll.dll]` for `[ntdll.dll!NtClose]`.
uint32_t ps_labels_add_module(struct ps_labels *labels, uint32_t leaf);

// Returns the id of a place in a function or a module, spelled by ps_site_format.
uint32_t ps_labels_add_site(struct ps_labels *labels, uint32_t label, uint64_t address);

// NUL-terminated, and valid until the next label is added.
struct ps_text ps_labels_text(const struct ps_labels *labels, uint32_t id);
uint32_t ps_labels_count(const struct ps_labels *labels);

// Fails once the labels, which may be NULL, and the `row_bytes` that the caller keeps for them pass the
// limit.
bool ps_labels_check(const struct ps_labels *labels, size_t row_bytes, struct ps_error *error);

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
struct ps_stack_cache *ps_stack_cache_create(struct ps_labels *labels, ps_stack_visitor *visit,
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
