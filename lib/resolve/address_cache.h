// The address cache: what each stack word is. It is worked out once, and kept in bounded memory.
// Each thread needs its own.
#ifndef PROFSTREAM_RESOLVE_ADDRESS_CACHE_H
#define PROFSTREAM_RESOLVE_ADDRESS_CACHE_H

#include "address_space.h"
#include "module_caches.h"
#include "profstream/unwind/candidate.h"

// A candidate, and the file that it lies in.
struct ps_address {
    struct ps_candidate candidate;   // first, so that a candidate leads back here
    struct ps_module_file *file;     // or NULL
    struct ps_function_label *label; // of its function, or NULL
    struct ps_jit_function *jit;     // that holds it, or NULL
    bool is_shown;                   // its module's functions appear in stacks
};

static inline const struct ps_address *ps_address_of(const struct ps_candidate *candidate)
{
    return (const struct ps_address *)candidate;
}

// Returns the slot for an address in a cache that has 2^bits of them.
static inline size_t ps_address_slot(uint64_t address, int bits)
{
    return (size_t)(address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits));
}

struct ps_address_cache;

// `space` must outlive the cache. Warnings go where those of `error` do.
struct ps_address_cache *ps_address_cache_create(struct ps_address_space *space,
                                                 const struct ps_error *error);
void ps_address_cache_destroy(struct ps_address_cache *cache);

// Drops what is known of these addresses. Returns false if nothing was.
bool ps_address_cache_drop(struct ps_address_cache *cache, struct ps_address_range range);

// Makes room for the addresses of one sample. Returns true if it dropped anything.
bool ps_address_cache_make_room(struct ps_address_cache *cache);

// Describes an address without keeping the result.
struct ps_address ps_describe_address(struct ps_address_cache *cache, uint64_t address, bool is_ip);

// What the following return is valid until something is dropped.

// Describes an address in any module, analysing that module if need be.
const struct ps_address *ps_address_cache_describe(struct ps_address_cache *cache, uint64_t address,
                                                   bool is_ip);

// Says whether a word is a return address in a module that is shown. This analyses nothing.
bool ps_address_cache_is_return(struct ps_address_cache *cache, uint64_t word);

// Appends to `candidates` those of the words that a search without offsets can use. Returns how many.
uint32_t ps_address_cache_select(struct ps_address_cache *cache, const uint64_t *words, size_t count,
                                 const struct ps_candidate **candidates);

// Fails if one of those calls could not read an image, or met a limit.
bool ps_address_cache_check(struct ps_address_cache *cache, struct ps_error *error);

#endif
