// The changes of each thread's functions, judged and ranked.
#ifndef PROFSTREAM_VIEWS_DIFF_CHANGES_H
#define PROFSTREAM_VIEWS_DIFF_CHANGES_H

#include "profstream/table/ranking.h"
#include "write.h"

#include <math.h>

enum { BEFORE = PS_DIFF_BEFORE, AFTER = PS_DIFF_AFTER, SIDES = PS_DIFF_SIDES };

struct change {
    uint64_t samples[SIDES];
    double cost[SIDES];
    uint32_t last_row[SIDES]; // of the side's rows that make it up: its id plus one, or 0
    double margin;
    bool is_plain;
};

struct report {
    const struct ps_diff *diff;
    struct ps_map *changes;       // by a struct ps_side_key that holds a role and a shared name
    uint32_t *earlier_row[SIDES]; // while judging, by row: the one before it in its change, as `last_row`
    struct ps_ranking ranking;
    struct ps_table *table;
    uint64_t real_count;
    const struct ps_ranked *lead; // the change that text puts first, or NULL
};

static inline struct ps_side_key key_of(const struct ps_map *map, uint32_t id)
{
    return *(const struct ps_side_key *)ps_map_key_struct(map, id);
}

static inline double size_of(const struct change *change)
{
    return change->cost[AFTER] - change->cost[BEFORE];
}

static inline bool is_real(const struct change *change)
{
    return fabs(size_of(change)) > change->margin;
}

static inline bool is_folded(const struct report *report, uint32_t id)
{
    const struct ps_role *role = ps_map_value(report->diff->match.roles, id);
    return ps_table_is_brief(&report->diff->options.style) && !role->is_busy;
}

// Returns a report that has no table yet. The caller releases its changes and its ranking.
struct report ps_diff_compare(const struct ps_diff *diff);

#endif
