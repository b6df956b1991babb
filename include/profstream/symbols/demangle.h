// Readable names for C++ functions. Each of these replaces a mangled name, and moves it to `symbol`.
#ifndef PROFSTREAM_SYMBOLS_DEMANGLE_H
#define PROFSTREAM_SYMBOLS_DEMANGLE_H

#include "profstream/analysis/functions.h"

// For the Itanium names that GCC and Clang make. One of more than 1,024 bytes stays as it is.
void ps_function_demangle(struct ps_function *function);

// For MSVC's. It runs llvm-undname once, and only if a name needs it. Names stay raw where that is missing or
// does not know them; if it breaks, that is a warning.
void ps_functions_demangle_msvc(struct ps_functions *table, const struct ps_error *error);

// For both kinds.
void ps_functions_demangle(struct ps_functions *table, const struct ps_error *error);

#endif
