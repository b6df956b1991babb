// A function's instructions, each with its samples.
#ifndef PROFSTREAM_VIEWS_ANNOTATE_LISTING_H
#define PROFSTREAM_VIEWS_ANNOTATE_LISTING_H

#include "binary.h"

// An instruction, a few bytes of data, or a sampled address whose code is not at hand.
struct ps_entry {
    uint64_t va;
    struct ps_heat heat;
    char *text;
    bool follows_gap;
};

// Zeroed, it is empty.
struct ps_listing {
    struct ps_entry *entries; // by address
    size_t count, capacity;
};

// Each of the symbol's sites counts on exactly one entry. `binary` was studied, or has no image.
void ps_listing_make(struct ps_listing *listing, const struct ps_profile *profile,
                     const struct ps_hot_symbol *symbol, const struct ps_binary *binary);
void ps_listing_free(struct ps_listing *listing);

#endif
