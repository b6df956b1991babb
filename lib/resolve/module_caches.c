// Making a module's cache when it is first needed.
#include "module_caches.h"

#include "profstream/base/alloc.h"

struct module {
    struct ps_module_cache cache; // first, so that a node leads back here
    struct ps_function_label *labels;
};

struct ps_module_caches {
    struct module **by_id;
    size_t count, capacity;
    struct ps_decoder *decoders[2]; // of 32 and of 64 bits, made when they are needed
};

struct ps_module_caches *ps_module_caches_create(void)
{
    return ps_alloc(1, sizeof(struct ps_module_caches));
}

void ps_module_caches_destroy(struct ps_module_caches *caches)
{
    if (!caches)
        return;
    for (size_t id = 0; id < caches->count; id++) {
        struct module *module = caches->by_id[id];
        if (!module)
            continue;
        for (size_t i = 0; i < module->cache.analysis->functions.count; i++)
            free((char *)module->labels[i].text.bytes);
        free(module->labels);
        ps_module_cache_close(&module->cache);
        free(module);
    }
    for (size_t i = 0; i < PS_COUNT(caches->decoders); i++)
        ps_decoder_destroy(caches->decoders[i]);
    free(caches->by_id);
    free(caches);
}

struct ps_module_cache *ps_module_caches_get(struct ps_module_caches *caches,
                                             const struct ps_module_file *file)
{
    caches->by_id =
        ps_extend(caches->by_id, &caches->count, &caches->capacity, file->id + 1U, sizeof(struct module *));
    if (caches->by_id[file->id])
        return &caches->by_id[file->id]->cache;
    struct ps_decoder **decoder = &caches->decoders[file->image->bits == 64];
    if (!*decoder)
        *decoder = ps_decoder_create(file->image->bits);
    struct module *module = caches->by_id[file->id] = ps_alloc(1, sizeof *module);
    ps_module_cache_open(&module->cache, file->analysis, *decoder);
    module->labels = ps_alloc(file->analysis->functions.count, sizeof *module->labels);
    return &module->cache;
}

struct ps_function_label *ps_label_of_node(const struct ps_function_node *node)
{
    return &((const struct module *)node->module)->labels[ps_node_index(node)];
}
