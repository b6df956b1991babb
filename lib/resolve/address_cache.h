// The address cache: address -> what is there. Each thread has its own, in bounded memory.
#ifndef PROFSTREAM_RESOLVE_ADDRESS_CACHE_H
#define PROFSTREAM_RESOLVE_ADDRESS_CACHE_H

#include "labels.h"

// What every sample needs to know of its IP.
struct ps_leaf {
    uint64_t va;         // as a resolved line has it
    uint64_t label_hash; // of all that its label, and the notes before that, depend on
    uint64_t hash;       // of that and its frame, so that IPs which agree in both can share a stack
    const struct ps_address *address;
    uint32_t flags; // outside and waiting
    bool is_hidden; // it is in a module that --all-modules would show
};

struct ps_address_cache;

// `reader` must outlive the cache.
struct ps_address_cache *ps_address_cache_create(struct ps_address_reader *reader);
void ps_address_cache_destroy(struct ps_address_cache *cache);

// Each of these may empty the cache, and returns whether it did: the first if it holds any of the addresses,
// and the second if it lacks the room for one more sample. All that the rest return is valid until then.
bool ps_address_cache_drop(struct ps_address_cache *cache, struct ps_address_range range);
bool ps_address_cache_make_room(struct ps_address_cache *cache);

// Returns the role of the sample's IP, for the call below, and starts to fetch its leaf from memory.
uint64_t ps_address_cache_expect(const struct ps_address_cache *cache, const struct ps_sample *sample);

// Returns NULL if the sample contradicts the address space, or its module cannot be read.
const struct ps_leaf *ps_address_cache_leaf(struct ps_address_cache *cache, const struct ps_sample *sample,
                                            uint64_t role, struct ps_error *error);

// As ps_describe_address and ps_is_return.
const struct ps_address *ps_address_cache_describe(struct ps_address_cache *cache, uint64_t address,
                                                   bool is_ip);
bool ps_address_cache_is_return(struct ps_address_cache *cache, uint64_t word);

// Returns the start of the function in another module that the call before `site` names, or NULL.
const struct ps_address *ps_address_cache_export(struct ps_address_cache *cache,
                                                 const struct ps_address *site);

// Appends to `candidates` those of the words that a search without offsets can use. Returns how many.
uint32_t ps_address_cache_select(struct ps_address_cache *cache, const uint64_t *words, size_t count,
                                 const struct ps_candidate **candidates);

// Adds the label of one of the cache's addresses to `stack`. Returns true the first time.
bool ps_address_cache_label(struct ps_address_cache *cache, const struct ps_address *address,
                            struct ps_buffer *stack);

#endif
