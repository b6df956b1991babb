// An image's unwind tables: .pdata and .xdata in a 64-bit PE, and .eh_frame in ELF and MinGW code.
#ifndef PROFSTREAM_IMAGE_UNWIND_TABLES_H
#define PROFSTREAM_IMAGE_UNWIND_TABLES_H

#include "profstream/image/frame_rule.h"
#include "profstream/image/image.h"

// A reader remembers what it has parsed, so each thread needs its own.
struct ps_unwind_tables;

// `image` must outlive the reader, and ps_image_read_tables must have been called on it.
struct ps_unwind_tables *ps_unwind_tables_open(const struct ps_image *image);
void ps_unwind_tables_close(struct ps_unwind_tables *tables);

// Returns how many of the image's records start at or before `va`.
size_t ps_unwind_records_up_to(const struct ps_image *image, uint64_t va);

// Returns the size of the function that starts with the image's record of this index. It is 0 if the record
// is damaged, or describes something else: a PLT, a signal's trampoline, or a further part of a function.
uint32_t ps_unwind_tables_function_size(struct ps_unwind_tables *tables, size_t record);

// Returns the rule that holds before the instruction at `va` runs. Its kind is PS_RULE_NONE if the tables do
// not cover that address, are damaged, or say more than a rule can. A .pdata rule ignores epilogues.
struct ps_frame_rule ps_unwind_tables_rule(struct ps_unwind_tables *tables, uint64_t va);

#endif
