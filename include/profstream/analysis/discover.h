// Finding functions in the code: all of them, or those that a list leaves out.
#ifndef PROFSTREAM_ANALYSIS_DISCOVER_H
#define PROFSTREAM_ANALYSIS_DISCOVER_H

#include "profstream/analysis/code.h"
#include "profstream/analysis/functions.h"

// Adds the image's own symbols to `table`, which is sorted and may be empty. Names and sizes in the table
// hold over the image's.
bool ps_discover_symbols(const struct ps_image *image, struct ps_functions *table, struct ps_error *error);

// Does that, and decodes the image. Returns NULL on failure.
struct ps_code *ps_discover_scan(const struct ps_image *image, struct ps_functions *table,
                                 struct ps_error *error);

// Completes the table from that scan: adds the functions that are missing, sizes those without a size,
// extends those whose code runs on, and names import stubs.
bool ps_discover_functions(struct ps_code *code, struct ps_functions *table, struct ps_error *error);

#endif
