// Which entries of which tables of pointers hold each function, as in C++ virtual tables and C's structures
// of callbacks. A call through entry 3 of some table can only reach a function that some table has as
// entry 3.
#ifndef PROFSTREAM_ANALYSIS_DISPATCH_H
#define PROFSTREAM_ANALYSIS_DISPATCH_H

#include "profstream/analysis/code.h"
#include "profstream/analysis/functions.h"

// A set of entries, by their place in a table, modulo 64.
static inline uint64_t ps_entry_bit(uint64_t place)
{
    return UINT64_C(1) << place % 64;
}

// Returns, for each function of `table`, the set of entries that hold it. The caller frees it. A table starts
// at an address that the code mentions, and runs to the next.
uint64_t *ps_dispatch_entries(const struct ps_code *code, const struct ps_functions *table);

#endif
