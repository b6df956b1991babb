// Finding functions in the code: all of them, or those that a list leaves out.
#ifndef PROFSTREAM_ANALYSIS_DISCOVER_H
#define PROFSTREAM_ANALYSIS_DISCOVER_H

#include "profstream/analysis/code.h"
#include "profstream/analysis/functions.h"
#include "profstream/image/unwind_tables.h"

// Decodes the image, and returns the map of its code, or NULL on failure. `table` is sorted, and may be
// empty. This completes it: it adds the functions of the image's symbols and unwind tables and those that the
// code shows, sizes those without a size, extends those whose code runs on, and names import stubs. Names and
// sizes in the table hold over the image's.
struct ps_code *ps_discover(const struct ps_image *image, struct ps_functions *table, struct ps_error *error);

// The same for the code in `span`, where all of `table` lies.
struct ps_code *ps_discover_span(const struct ps_image *image, struct ps_unwind_tables *tables,
                                 struct ps_code_span span, struct ps_functions *table,
                                 struct ps_error *error);

#endif
