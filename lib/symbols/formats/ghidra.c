// Ghidra's Functions window and Symbol Table, exported as CSV.
#include "profstream/symbols/formats/reader.h"

static size_t either_column(const struct ps_row *row, const char *name, const char *other)
{
    const size_t column = ps_row_column(row, name);
    return column != PS_NO_COLUMN ? column : ps_row_column(row, other);
}

static enum ps_vote vote(struct ps_row *row, struct ps_text line)
{
    return ps_row_split_header(row, line, "Location") ? PS_VOTE_HEADER : PS_VOTE_NONE;
}

static bool read_header(struct ps_reader *reader)
{
    const struct ps_row *row = &reader->row;
    reader->width = row->count;
    reader->name_column = either_column(row, "Name", "Label");
    reader->start_column = ps_row_column(row, "Location");
    reader->size_column = either_column(row, "Function Size", "Size");
    reader->type_column = either_column(row, "Type", "Symbol Type");
    reader->scope_column = ps_row_column(row, "Namespace");
    reader->signature_column = ps_row_column(row, "Function Signature");
    if (reader->name_column != PS_NO_COLUMN)
        return true;
    return ps_fail(reader->error, "the header has no Name column; show it in Ghidra, and export again");
}

// Returns the length of the mark that a spreadsheet put between thousands, if `text` starts with one.
static size_t group_mark(struct ps_text text)
{
    static const char *const marks[] = {",", ".", " ", "'", "\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x99", NULL};
    for (const char *const *mark = marks; *mark; mark++)
        if (ps_text_starts(text, *mark))
            return strlen(*mark);
    return 0;
}

// A size is whole, so 1,019 and 1.019 and 1019.00 can each mean only one thing.
static bool parse_size(struct ps_text text, uint64_t *size)
{
    for (bool is_first = true; text.length > 0; is_first = false) {
        size_t length = 0;
        while (length < text.length && text.bytes[length] >= '0' && text.bytes[length] <= '9')
            length++;
        uint64_t group = 0;
        if (!ps_text_decimal((struct ps_text){text.bytes, length}, &group) || *size > UINT32_MAX)
            return false;
        if (!is_first && length != 3)
            return group == 0 && length == text.length;
        *size = *size * 1000 + group;
        text = ps_text_between(text.bytes + length, text.bytes + text.length);
        text = ps_text_between(text.bytes + group_mark(text), text.bytes + text.length);
    }
    return true;
}

static bool read_size(struct ps_reader *reader, uint64_t *size)
{
    const struct ps_text cell = ps_row_cell(&reader->row, reader->size_column);
    if (ps_text_starts(cell, "0x") ? ps_text_hex(cell, size) : parse_size(cell, size))
        return true;
    return ps_fail(reader->error, "the size `%.*s` is not a whole decimal number", PS_QUOTE(cell));
}

static bool add(struct ps_reader *reader, uint64_t start, uint64_t size, bool is_thunk)
{
    // A thunk's namespace is the library of its target.
    const struct ps_text scope = ps_row_cell(&reader->row, reader->scope_column);
    const struct ps_text own = ps_row_cell(&reader->row, reader->name_column);
    struct ps_buffer name = {0};
    if (scope.length > 0 && own.length > 0 && !is_thunk && !ps_text_is_nocase(scope, "Global")) {
        ps_buffer_add(&name, scope);
        ps_buffer_add_string(&name, "::");
    }
    ps_buffer_add(&name, own);
    struct ps_function *function = ps_reader_add(reader, false, start, size, ps_buffer_text(&name));
    if (function)
        function->is_thunk = is_thunk;
    ps_buffer_free(&name);
    return function != NULL;
}

static bool read_row(struct ps_reader *reader)
{
    const struct ps_row *row = &reader->row;
    struct ps_text location = ps_row_cell(row, reader->start_column);
    struct ps_text signature = ps_row_cell(row, reader->signature_column);
    const struct ps_text type = ps_row_cell(row, reader->type_column);
    const bool is_thunk =
        ps_text_is_nocase(type, "Thunk Function") || ps_text_is_nocase(ps_text_word(&signature), "thunk");
    // External[...], Stack[...] and Register[...] are not in the image.
    if (ps_text_find(location, "[") || (type.length > 0 && !is_thunk && !ps_text_is_nocase(type, "Function")))
        return true;
    const char *space_end = ps_text_find_last(location, ":");
    if (space_end)
        location = ps_text_between(space_end + 1, location.bytes + location.length);
    uint64_t start = 0, size = 0;
    return ps_reader_address_cell(reader, location, &start) && read_size(reader, &size) &&
           add(reader, start, size, is_thunk);
}

static bool read_line(struct ps_reader *reader, struct ps_text line)
{
    struct ps_row *row = &reader->row;
    row->has_escapes = true;
    if (!reader->width)
        return ps_row_split_header(row, line, "Location") && read_header(reader);
    if (!ps_reader_split(reader, line))
        return false;
    return row->count == 0 || ps_text_is_nocase(ps_row_cell(row, reader->start_column), "Location") ||
           read_row(reader);
}

const struct ps_list_format ps_ghidra_table = {
    .name = "Ghidra CSV", .is_table = true, .vote = vote, .read = read_line, .finish = ps_reader_check_cells};
