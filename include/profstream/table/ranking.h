// The order of rows in every table: by group, then by count, most first, then by name in bytes.
#ifndef PROFSTREAM_TABLE_RANKING_H
#define PROFSTREAM_TABLE_RANKING_H

#include "profstream/base/text.h"

struct ps_ranked {
    uint64_t group;
    uint64_t count;
    struct ps_text name; // borrowed
    uint32_t id;         // the caller's own
};

// Zeroed, it is empty. Release `rows` with free().
struct ps_ranking {
    struct ps_ranked *rows;
    size_t count, capacity;
};

// A group of two levels.
static inline uint64_t ps_ranking_key(uint32_t major, uint32_t minor)
{
    return (uint64_t)major << 32 | minor;
}

void ps_ranking_add(struct ps_ranking *ranking, struct ps_ranked row);
void ps_ranking_sort(struct ps_ranking *ranking);

// Returns one group of a sorted ranking, which lends its rows.
struct ps_ranking ps_ranking_group(const struct ps_ranking *ranking, uint64_t group);

#endif
