// Names, paths and commands as the text shows them.
#ifndef PROFSTREAM_VIEWS_WHY_WORDS_H
#define PROFSTREAM_VIEWS_WHY_WORDS_H

#include "model.h"

// Adds a function's name without its address, in at most `columns` columns.
void ps_why_add_name(const struct ps_why *why, uint32_t label, size_t columns, struct ps_buffer *out);

// Adds `main > Update > Sleep`, likewise.
void ps_why_add_path(const struct ps_why *why, const struct ps_path *path, size_t columns,
                     struct ps_buffer *out);

// Adds ` (NAME)`, likewise, if the culprit's thread has a name of its own or a telling first function.
void ps_why_add_thread_name(const struct ps_why *why, const struct ps_cause *cause, size_t columns,
                            struct ps_buffer *out);

// Writes the commands that dig further, on at most three lines.
void ps_why_write_commands(const struct ps_why *why, uint32_t function, struct ps_table *table);

#endif
