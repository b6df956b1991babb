// One thread's caches for all the modules that it has met.
#ifndef PROFSTREAM_RESOLVE_MODULE_CACHES_H
#define PROFSTREAM_RESOLVE_MODULE_CACHES_H

#include "module_file.h"
#include "profstream/unwind/module_cache.h"

// A function's label, and when it was last used.
struct ps_function_label {
    struct ps_text text; // zeroed until it is needed
    uint64_t used_in;    // the load of its file, as ps_load_number gives it
};

struct ps_module_caches;

struct ps_module_caches *ps_module_caches_create(void);
void ps_module_caches_destroy(struct ps_module_caches *caches);

// Returns the cache for a file that has an analysis.
struct ps_module_cache *ps_module_caches_get(struct ps_module_caches *caches,
                                             const struct ps_module_file *file);

// Returns the label of a function of one of those caches. Its text is freed with them.
struct ps_function_label *ps_label_of_node(const struct ps_function_node *node);

#endif
