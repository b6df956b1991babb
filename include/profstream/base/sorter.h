// Sorting any number of records of one size, in a bounded amount of memory.
#ifndef PROFSTREAM_BASE_SORTER_H
#define PROFSTREAM_BASE_SORTER_H

#include "profstream/base/radix.h"
#include "profstream/base/spool.h"

struct ps_sorter_options {
    size_t record_size;
    ps_key_reader *read_key;
    uint64_t limit;       // only so many records are kept: those with the lowest keys
    size_t batch_records; // so many are sorted in memory at a time; at least 2
};

struct ps_sorter;

struct ps_sorter *ps_sorter_create(struct ps_sorter_options options);
void ps_sorter_add(struct ps_sorter *sorter, const void *record);

// Destroys the sorter, and leaves its records in `sorted`, a zeroed spool, which also takes over any failure.
// Records with equal keys keep their order.
void ps_sorter_finish(struct ps_sorter *sorter, struct ps_spool *sorted);

#endif
