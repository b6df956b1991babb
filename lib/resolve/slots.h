// Sorting a raw sample's words by their kind, for the unwinder.
#ifndef PROFSTREAM_RESOLVE_SLOTS_H
#define PROFSTREAM_RESOLVE_SLOTS_H

#include "profstream/stream/sample.h"
#include "profstream/unwind/by_rule.h"

// Fills in the slots. Returns false unless there are words, and all have offsets in rising order.
bool ps_slots_fill(struct ps_stack_slots *slots, const struct ps_sample *sample);

// Returns how many of the words point into code. If the sample has offsets, copies those words to `words`;
// otherwise they are all of its own.
size_t ps_code_words(const struct ps_sample *sample, uint64_t *words);

#endif
