// All that the code of one image says. Threads can share it, since only `frames` changes once it is made.
#ifndef PROFSTREAM_ANALYSIS_ANALYSIS_H
#define PROFSTREAM_ANALYSIS_ANALYSIS_H

#include "profstream/analysis/graph.h"
#include "profstream/analysis/stack_frame.h"
#include "profstream/base/map.h"

struct ps_analysis {
    const struct ps_image *image;
    struct ps_functions functions;
    struct ps_code *code;           // NULL if the code was not decoded
    struct ps_graph *graph;         // the same
    struct ps_stack_frames *frames; // the same
    struct ps_map *exports;         // by name; each value is an address
};

// Takes over `functions`, which are sorted, and `code`, which may be NULL. `image` must outlive the result.
struct ps_analysis *ps_analysis_create(const struct ps_image *image, struct ps_functions functions,
                                       struct ps_code *code);
void ps_analysis_destroy(struct ps_analysis *analysis);

// Returns the function that the image exports under this name, or NULL.
const struct ps_function *ps_analysis_export(const struct ps_analysis *analysis, const char *name);

#endif
