// The leaf cache: what each sampled IP is. Each thread needs its own.
#ifndef PROFSTREAM_RESOLVE_LEAF_CACHE_H
#define PROFSTREAM_RESOLVE_LEAF_CACHE_H

#include "address_cache.h"

// What a sample with a new stack needs to know of its IP. IPs with the same label and frame share one.
struct ps_leaf_details {
    struct ps_address address;
    struct ps_address as_outside; // the same, for a search that does not see into its module
    struct ps_text outside_label; // empty if a function's label stands for it
    uint64_t label_hash;          // of all that its label, and the notes before it, depend on
};

// What every sample needs to know of its IP.
struct ps_leaf {
    uint64_t va;   // as a resolved line has it
    uint64_t hash; // of its details
    const struct ps_leaf_details *details;
    uint32_t flags; // outside and waiting
    bool is_hidden; // it is in a module that --all-modules would show
};

struct ps_leaf_cache;

// The arguments must outlive the cache.
struct ps_leaf_cache *ps_leaf_cache_create(struct ps_address_space *space,
                                           struct ps_address_cache *addresses);
void ps_leaf_cache_destroy(struct ps_leaf_cache *cache);

// Drops what is known of these addresses. Returns false if nothing was.
bool ps_leaf_cache_drop(struct ps_leaf_cache *cache, struct ps_address_range range);

// Starts to fetch the memory that a look-up will need.
void ps_leaf_cache_expect(const struct ps_leaf_cache *cache, uint64_t ip);

// Returns the sample's leaf, until the next call, or NULL if the sample contradicts the address space.
const struct ps_leaf *ps_leaf_cache_find(struct ps_leaf_cache *cache, const struct ps_sample *sample,
                                         struct ps_error *error);

#endif
