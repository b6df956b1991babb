// Remembering the stacks of samples that recur, as those of a waiting thread do, in bounded memory.
#ifndef PROFSTREAM_RESOLVE_STACK_CACHE_H
#define PROFSTREAM_RESOLVE_STACK_CACHE_H

#include "profstream/stream/sample.h"

// All that resolving adds to a sample.
struct ps_stack_answer {
    struct ps_text stack;
    const uint64_t *words;
    struct ps_text words_text; // or empty
    uint32_t word_count, dropped;
    uint64_t flags; // of those that say how the stack was found
};

struct ps_stack_cache;

struct ps_stack_cache *ps_stack_cache_create(void);
void ps_stack_cache_destroy(struct ps_stack_cache *cache);
void ps_stack_cache_clear(struct ps_stack_cache *cache);

// Returns the key for the sample's thread, scan limit and words, which need not have been parsed. The memory
// that a look-up will need is fetched while the caller does something else.
uint64_t ps_stack_cache_expect(const struct ps_stack_cache *cache, const struct ps_sample *sample);

// `context` is a hash of all else that the answer depends on. The answer is valid until the next call.
bool ps_stack_cache_find(struct ps_stack_cache *cache, uint64_t key, uint64_t context,
                         struct ps_stack_answer *answer);

// Offers the answer to the last look-up, which found none.
void ps_stack_cache_offer(struct ps_stack_cache *cache, const struct ps_stack_answer *answer);

#endif
