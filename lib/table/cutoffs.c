// Finding how few counts make up each share of a total.
#include "profstream/table/cutoffs.h"

#include "profstream/base/alloc.h"

#include <stdio.h>

static const uint32_t shares[PS_CUTOFF_COUNT] = {
    10000,  100000, 200000, 300000, 400000, 500000, 600000, 700000,
    800000, 900000, 950000, 990000, 999000, 999900, 999990, 999999,
};

struct run {
    uint64_t count, frequency;
};

void ps_cutoffs_add(struct ps_cutoffs *cutoffs, uint64_t count)
{
    cutoffs->count++;
    if (count == 0)
        return;
    cutoffs->total += count;
    cutoffs->overflowed |= cutoffs->total < count;
    if (!cutoffs->frequencies)
        cutoffs->frequencies = ps_map_create(sizeof(struct run));
    struct run *run = ps_map_at(cutoffs->frequencies, PS_KEY(count));
    run->count = count;
    run->frequency++;
}

static int largest_first(const void *left, const void *right)
{
    const struct run *a = left, *b = right;
    return PS_COMPARE(b->count, a->count);
}

// In two parts, so that no product passes 64 bits.
static uint64_t share_of(uint64_t total, uint32_t share)
{
    return total / PS_CUTOFF_SCALE * share + total % PS_CUTOFF_SCALE * share / PS_CUTOFF_SCALE;
}

void ps_cutoffs_finish(struct ps_cutoffs *cutoffs)
{
    const uint32_t run_count = cutoffs->frequencies ? ps_map_count(cutoffs->frequencies) : 0;
    struct run *runs = ps_alloc(run_count, sizeof *runs);
    for (uint32_t id = 0; id < run_count; id++)
        runs[id] = *(const struct run *)ps_map_value(cutoffs->frequencies, id);
    ps_sort(runs, run_count, sizeof *runs, largest_first);

    struct ps_cutoff row = {0};
    for (size_t i = 0, next = 0; i < PS_CUTOFF_COUNT; i++) {
        row.share = shares[i];
        snprintf(row.percent, sizeof row.percent, "%g", 100.0 * row.share / PS_CUTOFF_SCALE);
        for (; next < run_count && row.sum < share_of(cutoffs->total, row.share); next++) {
            row.least = runs[next].count;
            row.taken += runs[next].frequency;
            row.sum += runs[next].count * runs[next].frequency;
        }
        cutoffs->rows[i] = row;
    }
    free(runs);
    ps_map_destroy(cutoffs->frequencies);
    cutoffs->frequencies = NULL;
}
