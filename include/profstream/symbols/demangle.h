// Readable names for C++ functions, from LLVM's and GNU's tools.
#ifndef PROFSTREAM_SYMBOLS_DEMANGLE_H
#define PROFSTREAM_SYMBOLS_DEMANGLE_H

#include "profstream/analysis/functions.h"

// Replaces each Itanium or MSVC name in `table`, and moves the raw one to `symbol`. A tool runs once, and
// only if a name needs it. Names stay raw where it is missing or does not know them; if it breaks, that is
// a warning.
void ps_functions_demangle(struct ps_functions *table, const struct ps_error *error);

#endif
