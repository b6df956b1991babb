// Verdicts on addresses: what an IP or a stack word is. Each is worked out once and kept in a bounded cache.
#ifndef PROFSTREAM_RESOLVE_VERDICTS_H
#define PROFSTREAM_RESOLVE_VERDICTS_H

#include "method.h"
#include "outside.h"

// What every sample needs to know of its IP, small enough for one cache line with its key.
struct ps_leaf {
    uint64_t va;    // as a resolved line has it
    uint64_t flags; // outside and waiting
    uint64_t hash;  // of all about it that a stack depends on: its label and its frame, but not its address
};

struct ps_verdicts;

// `layout` must outlive the verdicts, which follow its changes.
struct ps_verdicts *ps_verdicts_create(const struct ps_layout *layout);
void ps_verdicts_destroy(struct ps_verdicts *verdicts);

// Starts to fetch the memory that the next call will need.
void ps_verdicts_expect(const struct ps_verdicts *verdicts, uint64_t ip);

// Returns the sample's leaf, until the next call, or NULL if the sample contradicts the layout.
const struct ps_leaf *ps_verdicts_leaf(struct ps_verdicts *verdicts, const struct ps_sample *sample,
                                       struct ps_error *error);

// Starts the walk of that sample: fills in its places. Fails if an image cannot be read.
bool ps_verdicts_walk(struct ps_verdicts *verdicts, const struct ps_sample *sample, struct ps_walk *walk,
                      struct ps_error *error);

// Changes whenever the verdicts are forgotten, and with them the meaning of a leaf's label.
uint32_t ps_verdicts_age(const struct ps_verdicts *verdicts);

#endif
