// The rows of IDA's Functions window, as copied, with or without their header.
#include "profstream/symbols/formats/reader.h"

enum { NAME, SEGMENT, START, LENGTH };

static bool split_header(struct ps_row *row, struct ps_text line)
{
    // IDA calls the size Length, and shows no end.
    return ps_row_split_header(row, line, "Function name") && ps_row_column(row, "Start") != PS_NO_COLUMN &&
           ps_row_column(row, "Size") == PS_NO_COLUMN && ps_row_column(row, "End") == PS_NO_COLUMN;
}

// A damaged address counts too, or a first row that has one would pass for a title.
static bool is_like_address(struct ps_text cell)
{
    uint64_t value = 0;
    return ps_text_hex(cell, &value) || ps_text_starts(cell, "00") || ps_text_find(cell, "E+");
}

// Other tables have a type, or a name, where IDA has the segment, and write numbers with 0x.
static bool could_be_ida(const struct ps_row *row)
{
    uint64_t value = 0;
    const struct ps_text segment = row->cells[SEGMENT];
    if (ps_text_starts(segment, ".") || ps_text_is(segment, "CODE"))
        return true;
    return ps_kind_of_type(row->cells[NAME]) == PS_KIND_UNKNOWN &&
           ps_kind_of_type(segment) == PS_KIND_UNKNOWN && !ps_is_address(row->cells[NAME]) &&
           !ps_text_decimal(row->cells[NAME], &value) && !ps_text_address(row->cells[START], &value);
}

static bool split_bare_row(struct ps_row *row, struct ps_text line)
{
    for (const char *separator = "\t,;|"; *separator; separator++) {
        uint64_t value = 0;
        row->separator = *separator;
        if (ps_row_split(row, line) && row->count > START && row->cells[START].length >= 4 &&
            is_like_address(row->cells[START]) && row->cells[SEGMENT].length > 1 &&
            !ps_text_hex(row->cells[SEGMENT], &value) && !ps_text_find(row->cells[SEGMENT], " ") &&
            could_be_ida(row))
            return true;
    }
    return false;
}

static enum ps_vote vote(struct ps_row *row, struct ps_text line)
{
    if (split_header(row, line))
        return PS_VOTE_HEADER;
    return split_bare_row(row, line) ? PS_VOTE_CLOSER_ROW : PS_VOTE_NONE;
}

// Returns whether `line`, the first, is a header.
static bool find_columns(struct ps_reader *reader, struct ps_text line)
{
    struct ps_row *row = &reader->row;
    const bool is_header = split_header(row, line);
    if (!is_header)
        split_bare_row(row, line);
    reader->columns[PS_FIELD_NAME] = is_header ? ps_row_column(row, "Function name") : NAME;
    reader->columns[PS_FIELD_SCOPE] = is_header ? ps_row_column(row, "Segment") : SEGMENT;
    reader->columns[PS_FIELD_START] = is_header ? ps_row_column(row, "Start") : START;
    reader->columns[PS_FIELD_SIZE] = is_header ? ps_row_column(row, "Length") : LENGTH;
    return is_header;
}

static bool read_line(struct ps_reader *reader, struct ps_text line)
{
    const struct ps_row *row = &reader->row;
    if (reader->columns[PS_FIELD_NAME] == reader->columns[PS_FIELD_START] && find_columns(reader, line))
        return true;
    if (!ps_reader_split(reader, line))
        return false;
    const struct ps_text address = ps_row_cell(row, reader->columns[PS_FIELD_START]);
    const struct ps_text length = ps_row_cell(row, reader->columns[PS_FIELD_SIZE]);
    // IDA makes up the segment `extern` for an ELF file's imports.
    if (row->count == 0 || ps_text_is_nocase(address, "Start") ||
        ps_text_is(ps_row_cell(row, reader->columns[PS_FIELD_SCOPE]), "extern"))
        return true;
    uint64_t start = 0, size = 0;
    if (!ps_reader_address_cell(reader, address, &start) ||
        (length.length > 0 && !ps_reader_hex(reader, length, "length", &size)))
        return false;
    const struct ps_text name = ps_row_cell(row, reader->columns[PS_FIELD_NAME]);
    struct ps_function *function = ps_reader_add(reader, false, start, size, name);
    if (function)
        function->is_thunk = ps_text_starts(name, "j_");
    return function != NULL;
}

const struct ps_list_format ps_ida_table = {.name = "IDA function table",
                                            .id = "ida",
                                            .is_table = true,
                                            .vote = vote,
                                            .read = read_line,
                                            .finish = ps_reader_check_cells};
