// LLVM's cutoff summary: how few of some counts, largest first, make up each share of their total.
#ifndef PROFSTREAM_TABLE_CUTOFFS_H
#define PROFSTREAM_TABLE_CUTOFFS_H

#include "profstream/base/map.h"

enum { PS_CUTOFF_COUNT = 16, PS_CUTOFF_SCALE = 1000000 };

// The share of the total is rounded down, and equal counts are taken together.
struct ps_cutoff {
    uint32_t share;   // of PS_CUTOFF_SCALE
    char percent[16]; // the same, formatted as 50 or 99.9
    uint64_t taken;   // how many counts reach it
    uint64_t least;   // the smallest of them, or 0
    uint64_t sum;
};

// Zeroed, it is empty. Memory follows the distinct counts.
struct ps_cutoffs {
    struct ps_map *frequencies;
    uint64_t count, total;
    bool overflowed;                        // the total passes 64 bits, so it and the rows mean nothing
    struct ps_cutoff rows[PS_CUTOFF_COUNT]; // from 1% to 99.9999%
};

void ps_cutoffs_add(struct ps_cutoffs *cutoffs, uint64_t count);

// Fills the rows, and releases the memory.
void ps_cutoffs_finish(struct ps_cutoffs *cutoffs);

#endif
