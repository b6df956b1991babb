// The cells of one line of a table that a person or a spreadsheet saved.
#ifndef PROFSTREAM_BASE_ROW_H
#define PROFSTREAM_BASE_ROW_H

#include "profstream/base/buffer.h"

enum { PS_ROW_CELLS = 256, PS_NO_COLUMN = PS_ROW_CELLS };

// Zeroed, it is ready. Cells past the last that fits are left out.
struct ps_row {
    char separator;
    bool has_escapes; // a backslash may stand before a comma or a quote, as Ghidra writes them
    size_t count;
    struct ps_text cells[PS_ROW_CELLS];
    struct ps_buffer bytes;
};

void ps_row_free(struct ps_row *row);

// Splits `line` at the row's separator. Cells lose their outer blanks and RFC 4180 quotes.
// Returns false if a quote is left open.
bool ps_row_split(struct ps_row *row, struct ps_text line);

// Says whether `line` is a header that has the column `name`, under any usual separator. If so, the row
// holds the header's cells and that separator.
bool ps_row_split_header(struct ps_row *row, struct ps_text line, const char *name);

// Returns the place of the header cell `name`, in any case and with `_` or a space between words,
// or PS_NO_COLUMN.
size_t ps_row_column(const struct ps_row *row, const char *name);

// Empty for PS_NO_COLUMN and past the row's end. Valid until the next split.
struct ps_text ps_row_cell(const struct ps_row *row, size_t column);

#endif
