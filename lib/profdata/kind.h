// What kind of profile this is, for both reports.
#ifndef PROFSTREAM_PROFDATA_KIND_H
#define PROFSTREAM_PROFDATA_KIND_H

#include "profstream/profdata/profdata.h"

// Returns "front-end", "IR" or "context-sensitive".
const char *ps_profdata_kind(const struct ps_profdata *profile);

// Starts a table whose JSON overview has the version, the kind and the flags.
struct ps_table *ps_profdata_start_table(const struct ps_profdata *profile,
                                         const struct ps_table_style *style, struct ps_output *output,
                                         const struct ps_column *columns, size_t column_count);

#endif
