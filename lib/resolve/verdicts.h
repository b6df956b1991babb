// Verdicts on addresses: what an IP or a stack word is. Each is worked out once and kept in a bounded cache.
#ifndef PROFSTREAM_RESOLVE_VERDICTS_H
#define PROFSTREAM_RESOLVE_VERDICTS_H

#include "method.h"
#include "outside.h"

struct ps_leaf {
    struct ps_return place;
    struct ps_outside_leaf outside; // if the place has no routine
};

struct ps_verdicts;

// `layout` must outlive the verdicts, which follow its changes.
struct ps_verdicts *ps_verdicts_create(const struct ps_layout *layout);
void ps_verdicts_destroy(struct ps_verdicts *verdicts);

// Fills the walk's places from `sample`, and returns the leaf until the next call. Returns
// NULL if the sample contradicts the layout, or an image cannot be read.
const struct ps_leaf *ps_verdicts_apply(struct ps_verdicts *verdicts, const struct ps_sample *sample,
                                        struct ps_walk *walk, struct ps_error *error);

#endif
