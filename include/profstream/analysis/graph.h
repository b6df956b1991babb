// The static call graph of one image: where each call can lead, through tail calls and thunks.
#ifndef PROFSTREAM_ANALYSIS_GRAPH_H
#define PROFSTREAM_ANALYSIS_GRAPH_H

#include "profstream/analysis/analysis.h"

// All that can be running just inside a call, with no return address in between.
struct ps_reach {
    const struct ps_function *const *functions; // the callee first, if it is known
    uint32_t function_count;
    const uint32_t *imports; // indexes into the image's
    uint32_t import_count;
    bool has_pointer; // also whatever some pointer leads to
    uint64_t
        entries; // of tables, that such pointers are read from, as in dispatch.h; 0 if one is read otherwise
    bool has_slot;   // also what a pointer in a fixed place leads to, which may be a lost import
    bool is_unknown; // also code that we cannot follow
};

struct ps_call {
    const struct ps_reach *reach; // lives as long as the cache
    bool is_direct;               // to the first of its functions
};

// Works out which functions pointers can lead to, in a whole analysis that has code and is not yet shared. In
// any other, they may lead to all.
void ps_graph_follow_pointers(struct ps_analysis *analysis);

// Works reaches out when they are first asked for, and keeps them. Each thread needs its own.
struct ps_reach_cache;

struct ps_reach_cache *ps_reach_cache_create(const struct ps_analysis *analysis);
void ps_reach_cache_destroy(struct ps_reach_cache *cache);

// Says whether a call instruction ends at `va`, and if so describes it.
bool ps_call_before(struct ps_reach_cache *cache, uint64_t va, struct ps_call *call);

// Returns the reach of a call to the function.
const struct ps_reach *ps_reach_of(struct ps_reach_cache *cache, const struct ps_function *function);

// Says whether the function is among those of the reach.
bool ps_reach_holds(const struct ps_reach *reach, const struct ps_function *function);

#endif
