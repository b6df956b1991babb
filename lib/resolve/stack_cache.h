// The stack cache: words -> stack, for samples that recur. Each thread has its own, in bounded memory.
#ifndef PROFSTREAM_RESOLVE_STACK_CACHE_H
#define PROFSTREAM_RESOLVE_STACK_CACHE_H

#include "labels.h"

// A chain of calls, as resolved samples show it. All the samples that have it share one.
struct ps_chain {
    struct ps_text stack, words_text;
    uint64_t stack_hash;
    uint64_t flags; // of those that say how the stack was found
    size_t word_count;
    const uint64_t *words;
    size_t fresh_count;
    const struct ps_labelled *fresh; // what its thread had not labelled before
};

// Gives the sample the chain's stack, words and flags.
static inline void ps_chain_give(const struct ps_chain *chain, struct ps_sample *sample)
{
    ps_sample_set_stack(sample, chain->stack);
    sample->stack_hash = chain->stack_hash;
    sample->flags |= chain->flags;
    if (sample->flags & PS_FLAG_DOUBTFUL)
        sample->flags = (sample->flags & ~PS_FLAG_BY_RULE) | PS_FLAG_CLOSE_GUESS;
    sample->word_count = chain->word_count;
    sample->words = chain->words;
    sample->words_text = chain->words_text;
    sample->offsets = NULL;
}

// All that resolving adds to a sample.
struct ps_stack_answer {
    const struct ps_chain *chain;
    uint32_t dropped;
};

struct ps_stack_cache;

struct ps_stack_cache *ps_stack_cache_create(void);
void ps_stack_cache_destroy(struct ps_stack_cache *cache);

// Makes every look-up fail that would have found an earlier answer. The chains stay in memory.
void ps_stack_cache_forget(struct ps_stack_cache *cache);

// Says whether the chains take so much memory that it is time for ps_stack_cache_empty.
bool ps_stack_cache_is_full(const struct ps_stack_cache *cache);

// Forgets, and frees the chains. Until then, each that was handed out stays valid.
void ps_stack_cache_empty(struct ps_stack_cache *cache);

// Returns the key for the sample's thread, scan limit and words, which need not have been parsed. The memory
// that a look-up will need is fetched while the caller does something else.
uint64_t ps_stack_cache_expect(const struct ps_stack_cache *cache, const struct ps_sample *sample);

// `context` is a hash of all else that the answer depends on. The answer has no chain if none is known.
struct ps_stack_answer ps_stack_cache_find(struct ps_stack_cache *cache, uint64_t key, uint64_t context);

// Returns the id of the chain that was added under `hash`, or PS_NO_ID.
uint32_t ps_stack_cache_find_chain(const struct ps_stack_cache *cache, uint64_t hash);

// Copies in a chain, and returns its id.
uint32_t ps_stack_cache_add_chain(struct ps_stack_cache *cache, uint64_t hash, const struct ps_chain *chain);

// Keeps the answer to the last ps_stack_cache_find, which had none, and returns it.
struct ps_stack_answer ps_stack_cache_answer(struct ps_stack_cache *cache, uint32_t chain_id,
                                             uint32_t dropped);

#endif
