// Fitting names into the columns of a terminal.
#ifndef PROFSTREAM_TABLE_SHORTEN_H
#define PROFSTREAM_TABLE_SHORTEN_H

#include "profstream/base/buffer.h"

// Returns the columns that `text` takes: a wide character takes two, and a combining one none.
size_t ps_text_columns(struct ps_text text);

// Adds a label, or any other text, in at most `columns` columns and with its control characters made
// harmless. What is left out becomes `...`. The address at a label's end stays, if there is any room for it,
// and no address is ever cut.
void ps_shorten(struct ps_buffer *out, struct ps_text label, size_t columns);

// Adds `LABEL (DESCRIPTION)` likewise. The description, which may be empty, is left out if it has no room.
void ps_shorten_described(struct ps_buffer *out, struct ps_text label, struct ps_text description,
                          size_t columns);

#endif
