// The labels of a table, each kept once and known by a number.
#ifndef PROFSTREAM_PROFILE_LABEL_TABLE_H
#define PROFSTREAM_PROFILE_LABEL_TABLE_H

#include "profstream/base/error.h"
#include "profstream/base/map.h"

struct ps_label_table;

struct ps_label_table *ps_label_table_create(void);
void ps_label_table_destroy(struct ps_label_table *labels);

// Returns the id, dense from 0, of `text` with its control characters made harmless.
uint32_t ps_label_table_add(struct ps_label_table *labels, struct ps_text text);

// Returns the id of an outside leaf's module alone: `[ntdll.dll]` for `[ntdll.dll!NtClose]`.
uint32_t ps_label_table_add_module(struct ps_label_table *labels, uint32_t leaf);

// NUL-terminated, and valid until the next label is added.
struct ps_text ps_label_table_text(const struct ps_label_table *labels, uint32_t id);
uint32_t ps_label_table_count(const struct ps_label_table *labels);
size_t ps_label_table_bytes(const struct ps_label_table *labels);

// How large a cache of stacks with these labels may be. It grows with them, as the rows of a view do. One of
// a fixed size would be emptied over and over by a program with very many functions,
// before any stack came again.
size_t ps_label_table_cache_bytes(const struct ps_label_table *labels);

// Fails once the labels and the `row_bytes` that the caller keeps for them pass the limit on memory.
bool ps_label_table_check(const struct ps_label_table *labels, size_t row_bytes, struct ps_error *error);

#endif
