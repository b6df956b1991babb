// One thread's nodes and caches for a module.
#include "profstream/unwind/module_cache.h"

#include "profstream/base/alloc.h"

void ps_module_cache_open(struct ps_module_cache *module, const struct ps_analysis *analysis,
                          struct ps_decoder *decoder)
{
    const struct ps_image *image = analysis->image;
    *module = (struct ps_module_cache){.analysis = analysis, .decoder = decoder};
    module->imports = ps_alloc(image->import_count, sizeof *module->imports);
    for (size_t i = 0; i < image->import_count; i++)
        module->imports[i] =
            ps_foreign_of(ps_text_of(image->imports[i].module), ps_text_of(image->imports[i].name));
    module->tables = ps_unwind_tables_open(image);
    if (!analysis->whole || analysis->whole->code) {
        module->reaches = ps_reach_cache_create(analysis);
        module->tracer = ps_frame_tracer_create(analysis, module->tables, decoder);
    }
}

void ps_module_cache_close(struct ps_module_cache *module)
{
    ps_frame_tracer_destroy(module->tracer);
    ps_reach_cache_destroy(module->reaches);
    ps_unwind_tables_close(module->tables);
    free(module->imports);
    for (size_t id = 0; id < module->node_count; id++)
        free(module->nodes[id]);
    free(module->nodes);
}

static struct ps_function_node *find_or_add(struct ps_module_cache *module,
                                            const struct ps_function *function)
{
    module->nodes = ps_extend(module->nodes, &module->node_count, &module->node_capacity, function->id + 1U,
                              sizeof(struct ps_function_node *));
    struct ps_function_node **node = &module->nodes[function->id];
    if (!*node) {
        *node = ps_alloc(1, sizeof **node);
        **node = (struct ps_function_node){.function = function, .module = module, .whole = *node};
    }
    return *node;
}

struct ps_function_node *ps_node_of(struct ps_module_cache *module, const struct ps_function *function)
{
    struct ps_function_node *node = find_or_add(module, function);
    if (function->owner)
        node->whole = find_or_add(module, ps_analysis_whole(module->analysis, function));
    return node;
}

struct ps_function_node *ps_node_at(struct ps_module_cache *module, uint64_t va)
{
    const struct ps_function *function = ps_analysis_function_at(module->analysis, va);
    return function ? ps_node_of(module, function) : NULL;
}

const struct ps_reach *ps_node_reach(const struct ps_function_node *node)
{
    return node->module->reaches ? ps_reach_of(node->module->reaches, node->function) : NULL;
}

bool ps_node_leads_to(const struct ps_function_node *callee, const struct ps_function_node *inner)
{
    if (callee->whole == inner->whole)
        return true;
    const struct ps_reach *reach = callee->module == inner->module ? ps_node_reach(callee) : NULL;
    return reach && ps_reach_holds(reach, inner->function);
}
