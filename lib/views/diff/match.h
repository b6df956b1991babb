// Which functions and threads of two streams are the same.
#ifndef PROFSTREAM_VIEWS_DIFF_MATCH_H
#define PROFSTREAM_VIEWS_DIFF_MATCH_H

#include "profstream/views/diff/diff.h"
#include "side.h"

// Threads that do one job. Several of one side may share it, as a pool of workers does.
struct ps_role {
    uint32_t threads[PS_DIFF_SIDES];                   // how many
    const struct ps_thread_info *first[PS_DIFF_SIDES]; // in report order, or NULL
    bool is_busy;                                      // one of them is not idle
};

struct ps_match {
    struct ps_label_table *names;         // of both sides' functions; a pair has the later label
    uint32_t *name_of[PS_DIFF_SIDES];     // by a side's label
    struct ps_map *roles;                 // to struct ps_role, in report order
    uint32_t *role_of[PS_DIFF_SIDES];     // by a side's thread
    bool has_moved;                       // a module's builds differ, so its addresses could not be compared
    uint32_t translated, named, unpaired; // functions of such modules
};

// Takes finished sides, which must outlive the result. Warns of a module in which nothing could be paired.
struct ps_match ps_match_sides(struct ps_side *const *sides, bool merge_threads,
                               const struct ps_error *error);
void ps_match_free(struct ps_match *match);

#endif
