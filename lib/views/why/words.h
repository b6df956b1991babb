// Names, paths and commands as the text shows them.
#ifndef PROFSTREAM_VIEWS_WHY_WORDS_H
#define PROFSTREAM_VIEWS_WHY_WORDS_H

#include "model.h"

// Adds a function's name without its address, in at most `columns` columns.
void ps_why_add_name(const struct ps_why *why, uint32_t label, size_t columns, struct ps_buffer *out);

// Adds `main > Update > Sleep`, likewise.
void ps_why_add_path(const struct ps_why *why, const struct ps_path *path, size_t columns,
                     struct ps_buffer *out);

// Returns the columns that a function takes with all of its description, or 0 if it has none.
size_t ps_why_described_columns(const struct ps_why *why, uint32_t label);

// These two add a description as well: in a path, that of the innermost function that has one.
void ps_why_add_described(const struct ps_why *why, uint32_t label, size_t columns, struct ps_buffer *out);
void ps_why_add_described_path(const struct ps_why *why, const struct ps_path *path, size_t columns,
                               struct ps_buffer *out);

// Writes a line for each described function that tells what a place is: its caller, itself, and its callees.
void ps_why_write_descriptions(const struct ps_why *why, const struct ps_place *place, bool repeats_function,
                               size_t most_callees, struct ps_table *table);

// Adds ` (NAME)`, likewise, if the culprit's thread has a name of its own or a telling first function.
void ps_why_add_thread_name(const struct ps_why *why, const struct ps_cause *cause, size_t columns,
                            struct ps_buffer *out);

// Writes the commands that dig further, on at most three lines.
void ps_why_write_commands(const struct ps_why *why, uint32_t function, struct ps_table *table);

#endif
