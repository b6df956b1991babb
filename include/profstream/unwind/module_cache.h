// What one thread has worked out about one module's code. The analysis beneath it is shared.
#ifndef PROFSTREAM_UNWIND_MODULE_CACHE_H
#define PROFSTREAM_UNWIND_MODULE_CACHE_H

#include "profstream/analysis/graph.h"
#include "profstream/analysis/stack_frame.h"
#include "profstream/image/unwind_tables.h"
#include "profstream/unwind/imports.h"

// A function as the unwinder sees it. The node's address identifies the function across modules.
struct ps_function_node {
    const struct ps_function *function;
    struct ps_module_cache *module;
    struct ps_function_node *whole; // itself, or the function that it is a distant piece of

    // Where a search has met it among one sample's candidates. These are stale unless `stamp` is the walk's.
    uint32_t best_index, last_index;
    uint64_t stamp;
};

struct ps_module_cache {
    const struct ps_analysis *analysis;
    struct ps_function_node **nodes; // by the function's id; NULL until it is needed
    size_t node_count, node_capacity;
    struct ps_foreign *imports; // one for each of the image's
    struct ps_decoder *decoder;
    struct ps_unwind_tables *tables;
    struct ps_reach_cache *reaches; // NULL if the code was not decoded
    struct ps_frame_tracer *tracer; // the same
};

// `analysis` and `decoder`, which must be of the image's bitness, must outlive the cache.
void ps_module_cache_open(struct ps_module_cache *module, const struct ps_analysis *analysis,
                          struct ps_decoder *decoder);
void ps_module_cache_close(struct ps_module_cache *module);

// Returns the node of one of the module's functions, which does not move.
struct ps_function_node *ps_node_of(struct ps_module_cache *module, const struct ps_function *function);

// Returns that node if there is one yet, or NULL.
static inline struct ps_function_node *ps_node_if_met(const struct ps_module_cache *module,
                                                      const struct ps_function *function)
{
    return function->id < module->node_count ? module->nodes[function->id] : NULL;
}

// Returns the node of the function that holds `va`, or NULL.
struct ps_function_node *ps_node_at(struct ps_module_cache *module, uint64_t va);

// Returns all that can be running just inside a call to the function, or NULL if its code was not decoded.
const struct ps_reach *ps_node_reach(const struct ps_function_node *node);

// Says whether `inner` can be running just inside a call to `callee`: it is that, or is jumped to from there.
bool ps_node_leads_to(const struct ps_function_node *callee, const struct ps_function_node *inner);

#endif
