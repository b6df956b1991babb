// Putting an image's functions, code map, call graph and exports together.
#include "profstream/analysis/analysis.h"

#include "profstream/base/alloc.h"

struct ps_analysis *ps_analysis_create(const struct ps_image *image, struct ps_functions functions,
                                       struct ps_code *code)
{
    struct ps_analysis *analysis = ps_alloc(1, sizeof *analysis);
    *analysis = (struct ps_analysis){image, functions, code, .exports = ps_map_create(sizeof(uint64_t))};
    if (code) {
        analysis->graph = ps_graph_create(code, &analysis->functions);
        analysis->frames = ps_stack_frames_create(functions.count);
    }
    for (size_t i = 0; i < image->symbol_count; i++) {
        const struct ps_symbol *symbol = &image->symbols[i];
        if (symbol->is_exported && symbol->name)
            *(uint64_t *)ps_map_at(analysis->exports, ps_text_of(symbol->name)) = symbol->va;
    }
    return analysis;
}

void ps_analysis_destroy(struct ps_analysis *analysis)
{
    if (!analysis)
        return;
    ps_map_destroy(analysis->exports);
    ps_stack_frames_destroy(analysis->frames);
    ps_graph_destroy(analysis->graph);
    ps_code_destroy(analysis->code);
    ps_functions_free(&analysis->functions);
    free(analysis);
}

const struct ps_function *ps_analysis_export(const struct ps_analysis *analysis, const char *name)
{
    const uint64_t *va = name ? ps_map_get(analysis->exports, ps_text_of(name)) : NULL;
    return va ? ps_functions_at(&analysis->functions, *va) : NULL;
}
