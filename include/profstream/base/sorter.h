// Sorting any number of records of one size, in a few megabytes of memory.
#ifndef PROFSTREAM_BASE_SORTER_H
#define PROFSTREAM_BASE_SORTER_H

#include "profstream/base/spool.h"

struct ps_sorter;

// Only the first `limit` records in the order of `compare` are kept.
struct ps_sorter *ps_sorter_create(size_t record_size, int (*compare)(const void *, const void *),
                                   uint64_t limit);
void ps_sorter_add(struct ps_sorter *sorter, const void *record);

// Destroys the sorter, and leaves its records in `sorted`, a zeroed spool, which also takes over any failure.
void ps_sorter_finish(struct ps_sorter *sorter, struct ps_spool *sorted);

#endif
