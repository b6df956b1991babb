// Leaves outside the program: their labels.
#ifndef PROFSTREAM_RESOLVE_OUTSIDE_H
#define PROFSTREAM_RESOLVE_OUTSIDE_H

#include "layout.h"

struct ps_outside_leaf {
    struct ps_text label;
    struct ps_foreign foreign;
    bool is_wait; // the thread is known to be blocked there
};

struct ps_outside;

// `layout` must outlive it.
struct ps_outside *ps_outside_create(const struct ps_layout *layout);
void ps_outside_destroy(struct ps_outside *outside);

// Describes the sample's leaf. The result is valid until `outside` is cleared.
struct ps_outside_leaf ps_outside_leaf(struct ps_outside *outside, const struct ps_sample *sample,
                                       const struct ps_error *error);

// Returns a copy of `text` that lasts as long.
struct ps_text ps_outside_keep(struct ps_outside *outside, struct ps_text text);

// Says whether it is time to clear it, so that memory stays bounded.
bool ps_outside_is_full(const struct ps_outside *outside);
void ps_outside_clear(struct ps_outside *outside);

#endif
