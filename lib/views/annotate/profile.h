// A stream's samples, counted by function and by address.
#ifndef PROFSTREAM_VIEWS_ANNOTATE_PROFILE_H
#define PROFSTREAM_VIEWS_ANNOTATE_PROFILE_H

#include "profstream/base/limits.h"
#include "profstream/base/spool.h"
#include "profstream/profile/stacks/stack_table.h"

// Samples that were at some place, and those in what it called. Each counts once, however it recurses.
struct ps_heat {
    uint64_t self, under;
    uint64_t last_stack; // that counted as under
};

static inline void ps_heat_add_under(struct ps_heat *heat, uint64_t stack, uint64_t samples)
{
    heat->under += heat->last_stack == stack ? 0 : samples;
    heat->last_stack = stack;
}

// An address with samples. Those under a call are at its last byte.
struct ps_spot {
    uint64_t va;
    uint32_t symbol;
    struct ps_heat heat;
    uint32_t callee, callee_count; // the symbol that it called most, of how many
    uint64_t callee_samples;
};

// The samples of one symbol.
struct ps_hot_symbol {
    const struct ps_stream_symbol *info; // set by ps_profile_finish
    bool is_selected;                    // by the options; for the caller to set
    struct ps_heat heat;                 // `under` leaves out what is in `self`
    const struct ps_spot **sites;        // by address
    size_t site_count;
};

struct ps_profile {
    struct ps_symbol_table *table;
    uint32_t image_count;          // set by ps_profile_finish
    struct ps_hot_symbol *symbols; // by the table's ids
    size_t symbol_count, symbol_capacity;
    uint64_t samples, outside;
    uint64_t unpaired;             // samples whose return addresses do not match their callers
    struct ps_stack_table *stacks; // flush it before a label may come to stand for another symbol
    uint64_t stack_count;
    uint32_t *leaves; // by stack id: the leaf's symbol, or PS_NO_ID if it is outside the program
    size_t leaf_capacity;
    struct ps_map *sites; // from a symbol and an address to a struct ps_spot
    struct ps_map *edges; // from a site and a callee to samples
    const struct ps_spot **sorted_sites;
    bool keeps_stacks;
    struct ps_spool kept;
    struct ps_buffer record;
};

// Memory follows the addresses sampled. With `keeps_stacks`, many stacks go to a temporary file.
void ps_profile_start(struct ps_profile *profile, struct ps_symbol_table *table, bool keeps_stacks);
void ps_profile_free(struct ps_profile *profile);

bool ps_profile_sample(struct ps_profile *profile, const struct ps_sample *sample, struct ps_error *error);

// Ends the input, and completes the counts and each symbol's sites.
bool ps_profile_finish(struct ps_profile *profile, struct ps_error *error);

static inline struct ps_hot_symbol *ps_profile_symbol(const struct ps_profile *profile, uint32_t id)
{
    return &profile->symbols[id];
}

// Delivers each site of each kept stack, innermost first. `stack` numbers the stacks from 1.
typedef void ps_spot_visitor(void *context, const struct ps_spot *site, bool is_leaf, uint64_t stack,
                             uint64_t samples);
bool ps_profile_visit(struct ps_profile *profile, ps_spot_visitor *visit, void *context,
                      struct ps_error *error);

#endif
