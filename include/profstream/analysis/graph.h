// The static call graph of one image: where each call can lead, through tail calls and thunks.
// Functions go by their index in the function table.
#ifndef PROFSTREAM_ANALYSIS_GRAPH_H
#define PROFSTREAM_ANALYSIS_GRAPH_H

#include "profstream/analysis/code.h"
#include "profstream/analysis/functions.h"

// All that can be running just inside a call, with no return address in between.
struct ps_reach {
    const uint32_t *functions; // the callee first, if it is known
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

// A graph does not change once it is made, so threads can share it.
struct ps_graph;

// `code` and `table` must outlive the graph, unchanged.
struct ps_graph *ps_graph_create(const struct ps_code *code, const struct ps_functions *table);
void ps_graph_destroy(struct ps_graph *graph);

// Says whether a call through a pointer can lead to the function.
bool ps_graph_is_taken(const struct ps_graph *graph, uint32_t function);

// Says whether the pointer can lead there directly, or through nothing but a jump stub.
bool ps_graph_is_pointed_to(const struct ps_graph *graph, uint32_t function);

// Returns the entries of tables that lead to the function, as in dispatch.h.
uint64_t ps_graph_entries(const struct ps_graph *graph, uint32_t function);

// Works reaches out when they are first asked for, and keeps them. Each thread needs its own.
struct ps_reach_cache;

struct ps_reach_cache *ps_reach_cache_create(const struct ps_graph *graph);
void ps_reach_cache_destroy(struct ps_reach_cache *cache);

// Says whether a call instruction ends at `va`, and if so describes it.
bool ps_call_before(struct ps_reach_cache *cache, uint64_t va, struct ps_call *call);

// Returns the reach of a call to the function.
const struct ps_reach *ps_reach_of(struct ps_reach_cache *cache, uint32_t function);

// Says whether the function is among those of the reach.
bool ps_reach_holds(const struct ps_reach *reach, uint32_t function);

#endif
