// The data that leads into code: switch tables, and pointers anywhere in the image.
#ifndef PROFSTREAM_ANALYSIS_CODE_POINTERS_H
#define PROFSTREAM_ANALYSIS_CODE_POINTERS_H

#include "profstream/analysis/code.h"
#include "values.h"

// Reads the table that a jump at `rva` goes through, and appends it to the code's switches. `bound` is its
// most entries, or 0 if that is unknown. Returns false, and adds nothing,
// if it is no table of code addresses.
bool ps_tables_add_switch(struct ps_code *code, uint32_t rva, struct ps_value entry, uint32_t bound);

// Cuts each table short where the next begins, and gives the cases their traits. Call it after the scan.
void ps_tables_finish(struct ps_code *code);

// Marks up to `size` bytes at `rva` as data, if they lie among the code.
void ps_tables_add_data(struct ps_code *code, uint64_t rva, uint32_t size);

// Marks the code that the image's data points to.
void ps_tables_find_pointers(struct ps_code *code);

// An incremental link begins the code with a jump to each function, and all calls go to those jumps. This
// marks both as called. Call it after the scan.
void ps_tables_find_thunks(struct ps_code *code);

#endif
