// The address cache: what each IP and each stack word is. It is worked out once, and kept in bounded memory.
// Each thread needs its own.
#ifndef PROFSTREAM_RESOLVE_ADDRESS_CACHE_H
#define PROFSTREAM_RESOLVE_ADDRESS_CACHE_H

#include "address_space.h"
#include "profstream/unwind/candidate.h"

// A candidate, and the file that it lies in.
struct ps_address {
    struct ps_candidate candidate; // first, so that a candidate leads back here
    struct ps_module_file *file;   // or NULL
    bool is_shown;                 // its module's functions appear in stacks
};

static inline const struct ps_address *ps_address_of(const struct ps_candidate *candidate)
{
    return (const struct ps_address *)candidate;
}

// What every sample needs to know of its IP, small enough for one line of the processor's cache with its key.
struct ps_leaf {
    uint64_t va;    // as a resolved line has it
    uint64_t hash;  // of all about it that a stack depends on: its label and its frame, but not its address
    uint32_t flags; // outside and waiting
    bool is_hidden; // it is in a module that --all-modules would show
};

// The rest, which only a sample with a new stack needs.
struct ps_leaf_details {
    struct ps_address address;
    struct ps_address as_outside; // the same, for a search that does not see into its module
    struct ps_text outside_label; // empty if a function's label stands for it
};

struct ps_address_cache;

// `space` must outlive the cache. Warnings go where those of `error` do.
struct ps_address_cache *ps_address_cache_create(struct ps_address_space *space,
                                                 const struct ps_error *error);
void ps_address_cache_destroy(struct ps_address_cache *cache);

// Drops what is known of these addresses. Returns false if nothing was.
bool ps_address_cache_drop(struct ps_address_cache *cache, struct ps_address_range range);

// Call this before each sample. It makes room for the sample's addresses, and starts to fetch its leaf from
// memory. Returns true if it dropped anything.
bool ps_address_cache_prepare(struct ps_address_cache *cache, uint64_t ip);

// All that the following return is valid until the next call of those two.

// Returns the sample's leaf, or NULL if the sample contradicts the address space.
const struct ps_leaf *ps_address_cache_leaf(struct ps_address_cache *cache, const struct ps_sample *sample,
                                            struct ps_error *error);
const struct ps_leaf_details *ps_address_cache_details(const struct ps_address_cache *cache, uint64_t ip);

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
