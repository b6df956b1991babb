// Call counts by symbol, and their join to the functions of a stream.
#ifndef PROFSTREAM_PROFILE_CALL_COUNTS_H
#define PROFSTREAM_PROFILE_CALL_COUNTS_H

#include "profstream/profile/functions/symbol_table.h"

struct ps_call_counts;

// `name` is for messages, and borrowed.
struct ps_call_counts *ps_call_counts_create(const char *name);
void ps_call_counts_destroy(struct ps_call_counts *counts);

// A symbol that is added more than once with calls is ambiguous.
void ps_call_counts_add(struct ps_call_counts *counts, struct ps_text symbol, uint64_t calls);

// Says that the function was sampled.
void ps_call_counts_mark_sampled(struct ps_call_counts *counts, struct ps_text label);

// Matches the sampled functions by symbol, else by name. Warns of ambiguous ones, and if none is found.
void ps_call_counts_join(struct ps_call_counts *counts, const struct ps_symbol_table *symbols,
                         const struct ps_error *error);

// After the join. Returns false if the function has no match, or no certain one.
bool ps_call_counts_calls(const struct ps_call_counts *counts, struct ps_text label, uint64_t *calls);

#endif
