// Splitting a line of a saved table into cells.
#include "profstream/base/row.h"

void ps_row_free(struct ps_row *row)
{
    ps_buffer_free(&row->bytes);
}

static bool ends_cell(const struct ps_row *row, const char *at, const char *end)
{
    return at == end || *at == row->separator;
}

// Returns the byte that the one at `at` stands for: the last of an escape, or itself.
static const char *unescape(const struct ps_row *row, const char *at, const char *end)
{
    if (!row->has_escapes || *at != '\\' || at + 1 == end)
        return at;
    // A backslash is not itself escaped, so it may be the last of its cell.
    if (at[1] != '"' || ends_cell(row, at + 2, end))
        return at[1] == ',' ? at + 1 : at;
    // A spreadsheet keeps the backslash, and doubles the quote.
    return at[2] == '"' && !ends_cell(row, at + 3, end) ? at + 2 : at + 1;
}

// Copies the quoted part that starts at `at`, and returns its end, or NULL if it has none.
static const char *copy_quoted(struct ps_row *row, const char *at, const char *end)
{
    for (at++; at < end; at++) {
        if (*at == '"' && (++at == end || *at != '"'))
            return at;
        at = unescape(row, at, end);
        ps_buffer_add_byte(&row->bytes, *at);
    }
    return NULL;
}

bool ps_row_split(struct ps_row *row, struct ps_text line)
{
    // With room for the whole line, cells stay where they are as later ones are added.
    row->bytes.length = row->count = 0;
    ps_buffer_reserve(&row->bytes, line.length + 1);
    const char *at = line.bytes, *end = line.bytes + line.length;
    while (row->count < PS_ROW_CELLS) {
        const char *start = row->bytes.bytes + row->bytes.length;
        while (at < end && *at == ' ')
            at++;
        if (at < end && *at == '"' && !(at = copy_quoted(row, at, end)))
            return false;
        for (; at < end && *at != row->separator; at++) {
            at = unescape(row, at, end);
            ps_buffer_add_byte(&row->bytes, *at);
        }
        row->cells[row->count++] = ps_text_trim(ps_text_between(start, row->bytes.bytes + row->bytes.length));
        if (at++ == end)
            break;
    }
    return true;
}

bool ps_row_split_header(struct ps_row *row, struct ps_text line, const char *name)
{
    for (const char *separator = "\t,;|"; *separator; separator++) {
        row->separator = *separator;
        if (ps_row_split(row, line) && row->count > 1 && ps_row_column(row, name) != PS_NO_COLUMN)
            return true;
    }
    return false;
}

static int fold(char byte)
{
    return byte == ' ' ? '_' : ps_ascii_lower(byte);
}

size_t ps_row_column(const struct ps_row *row, const char *name)
{
    for (size_t column = 0; column < row->count; column++) {
        const struct ps_text cell = row->cells[column];
        size_t same = 0;
        while (same < cell.length && name[same] && fold(cell.bytes[same]) == fold(name[same]))
            same++;
        if (same == cell.length && !name[same])
            return column;
    }
    return PS_NO_COLUMN;
}

struct ps_text ps_row_cell(const struct ps_row *row, size_t column)
{
    return column < row->count ? row->cells[column] : (struct ps_text){0};
}
