// One thread's nodes and caches for a module.
#include "profstream/unwind/module_cache.h"

#include "profstream/base/alloc.h"

static void make_nodes(struct ps_module_cache *module)
{
    const struct ps_functions *functions = &module->analysis->functions;
    const struct ps_graph *graph = module->analysis->graph;
    module->nodes = ps_alloc(functions->count, sizeof *module->nodes);
    for (uint32_t i = 0; i < functions->count; i++) {
        struct ps_function_node *node = &module->nodes[i];
        node->function = &functions->items[i];
        node->module = module;
        node->whole = &module->nodes[ps_functions_whole(functions, node->function) - functions->items];
        node->entries = graph ? ps_graph_entries(graph, i) : 0;
        node->is_pointed_to = !graph || ps_graph_is_pointed_to(graph, i);
        node->is_taken = !graph || ps_graph_is_taken(graph, i);
    }
}

void ps_module_cache_open(struct ps_module_cache *module, const struct ps_analysis *analysis,
                          struct ps_decoder *decoder)
{
    const struct ps_image *image = analysis->image;
    *module = (struct ps_module_cache){.analysis = analysis, .decoder = decoder};
    make_nodes(module);
    module->imports = ps_alloc(image->import_count, sizeof *module->imports);
    for (size_t i = 0; i < image->import_count; i++)
        module->imports[i] =
            ps_foreign_of(ps_text_of(image->imports[i].module), ps_text_of(image->imports[i].name));
    module->tables = ps_unwind_tables_open(image);
    if (analysis->code) {
        module->reaches = ps_reach_cache_create(analysis->graph);
        module->tracer =
            ps_frame_tracer_create(analysis->frames, analysis->code, &analysis->functions, decoder);
    }
}

void ps_module_cache_close(struct ps_module_cache *module)
{
    ps_frame_tracer_destroy(module->tracer);
    ps_reach_cache_destroy(module->reaches);
    ps_unwind_tables_close(module->tables);
    free(module->imports);
    free(module->nodes);
}

struct ps_function_node *ps_node_at(const struct ps_module_cache *module, uint64_t va)
{
    const struct ps_functions *functions = &module->analysis->functions;
    const struct ps_function *function = ps_functions_at(functions, va);
    return function ? &module->nodes[function - functions->items] : NULL;
}

const struct ps_reach *ps_node_reach(const struct ps_function_node *node)
{
    return node->module->reaches ? ps_reach_of(node->module->reaches, ps_node_index(node)) : NULL;
}

bool ps_node_leads_to(const struct ps_function_node *callee, const struct ps_function_node *inner)
{
    if (callee->whole == inner->whole)
        return true;
    const struct ps_reach *reach = callee->module == inner->module ? ps_node_reach(callee) : NULL;
    return reach && ps_reach_holds(reach, ps_node_index(inner));
}
