// The rows of IDA's Functions window, as copied, with or without their header.
#include "profstream/symbols/formats/reader.h"

enum { NAME, SEGMENT, START, LENGTH };

static bool split_header(struct ps_row *row, struct ps_text line)
{
    return ps_row_split_header(row, line, "Function name") && ps_row_column(row, "Start") != PS_NO_COLUMN;
}

// A damaged address counts too, or a first row that has one would pass for a title.
static bool is_like_address(struct ps_text cell)
{
    uint64_t value = 0;
    return ps_text_hex(cell, &value) || ps_text_starts(cell, "00") || ps_text_find(cell, "E+");
}

static bool split_bare_row(struct ps_row *row, struct ps_text line)
{
    for (const char *separator = "\t,;|"; *separator; separator++) {
        uint64_t value = 0;
        row->separator = *separator;
        if (ps_row_split(row, line) && row->count > START && row->cells[START].length >= 4 &&
            is_like_address(row->cells[START]) && row->cells[SEGMENT].length > 1 &&
            !ps_text_hex(row->cells[SEGMENT], &value) && !ps_text_find(row->cells[SEGMENT], " "))
            return true;
    }
    return false;
}

static enum ps_vote vote(struct ps_row *row, struct ps_text line)
{
    return split_header(row, line) ? PS_VOTE_HEADER : split_bare_row(row, line) ? PS_VOTE_ROW : PS_VOTE_NONE;
}

// Returns whether `line`, the first, is a header.
static bool find_columns(struct ps_reader *reader, struct ps_text line)
{
    struct ps_row *row = &reader->row;
    const bool is_header = split_header(row, line);
    if (!is_header)
        split_bare_row(row, line);
    reader->name_column = is_header ? ps_row_column(row, "Function name") : NAME;
    reader->scope_column = is_header ? ps_row_column(row, "Segment") : SEGMENT;
    reader->start_column = is_header ? ps_row_column(row, "Start") : START;
    reader->size_column = is_header ? ps_row_column(row, "Length") : LENGTH;
    return is_header;
}

static bool read_line(struct ps_reader *reader, struct ps_text line)
{
    const struct ps_row *row = &reader->row;
    if (reader->name_column == reader->start_column && find_columns(reader, line))
        return true;
    if (!ps_reader_split(reader, line))
        return false;
    const struct ps_text address = ps_row_cell(row, reader->start_column);
    const struct ps_text length = ps_row_cell(row, reader->size_column);
    // IDA makes up the segment `extern` for an ELF file's imports.
    if (row->count == 0 || ps_text_is_nocase(address, "Start") ||
        ps_text_is(ps_row_cell(row, reader->scope_column), "extern"))
        return true;
    uint64_t start = 0, size = 0;
    if (!ps_reader_address_cell(reader, address, &start) ||
        (length.length > 0 && !ps_reader_hex(reader, length, "length", &size)))
        return false;
    const struct ps_text name = ps_row_cell(row, reader->name_column);
    struct ps_function *function = ps_reader_add(reader, false, start, size, name);
    if (function)
        function->is_thunk = ps_text_starts(name, "j_");
    return function != NULL;
}

const struct ps_list_format ps_ida_table = {.name = "IDA function table",
                                            .is_table = true,
                                            .vote = vote,
                                            .read = read_line,
                                            .finish = ps_reader_check_cells};
