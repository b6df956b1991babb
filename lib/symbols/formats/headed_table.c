// A table whose header names its columns: Ghidra's CSV, reccmp's, and what people's own scripts write.
#include "profstream/symbols/formats/reader.h"

// Sets the best heading for each field, and its column. Returns how many fields have one.
static size_t find_columns(const struct ps_row *row, const struct ps_heading **best, size_t *columns)
{
    size_t count = 0;
    for (size_t i = 0; i < PS_FIELDS; i++) {
        best[i] = NULL;
        columns[i] = PS_NO_COLUMN;
    }
    for (size_t column = 0; column < row->count; column++) {
        const struct ps_heading *heading = ps_heading_find(row->cells[column]);
        if (heading && (!best[heading->field] || heading < best[heading->field])) {
            count += !best[heading->field];
            best[heading->field] = heading;
            columns[heading->field] = column;
        }
    }
    return count;
}

// Returns the heading of the starts, or NULL if the line is no header.
static const struct ps_heading *split_header(struct ps_row *row, struct ps_text line, size_t *columns)
{
    const struct ps_heading *best[PS_FIELDS];
    for (const char *separator = "\t,;|"; *separator; separator++) {
        row->separator = *separator;
        if (ps_row_split(row, line) && row->count > 1 && find_columns(row, best, columns) > 0 &&
            best[PS_FIELD_START])
            return best[PS_FIELD_START];
    }
    return NULL;
}

static enum ps_vote vote(struct ps_row *row, struct ps_text line)
{
    size_t columns[PS_FIELDS];
    return split_header(row, line, columns) ? PS_VOTE_HEADER : PS_VOTE_NONE;
}

static bool read_header(struct ps_reader *reader, struct ps_text line)
{
    size_t *columns = reader->columns;
    const struct ps_heading *start = split_header(&reader->row, line, columns);
    if (!start)
        return ps_fail(reader->error, "the header has a stray backslash");
    reader->start_trait = start->trait;
    reader->width = reader->row.count;
    if (columns[PS_FIELD_SIZE] != PS_NO_COLUMN)
        columns[PS_FIELD_END] = PS_NO_COLUMN;
    if (columns[PS_FIELD_NAME] != PS_NO_COLUMN || columns[PS_FIELD_SYMBOL] != PS_NO_COLUMN)
        return true;
    if (start->trait == PS_HEADING_GHIDRA)
        return ps_fail(reader->error, "the header has no Name column; show it in Ghidra, and export again");
    // reccmp needs no names, but a column that we do not know may hold them.
    for (size_t column = 0; column < reader->width; column++) {
        const struct ps_text cell = reader->row.cells[column];
        if (cell.length > 0 && !ps_heading_find(cell))
            return ps_fail(reader->error, "the header has no `name` column; if that is `%.*s`, rename it",
                           PS_QUOTE(cell));
    }
    return true;
}

static bool read_line(struct ps_reader *reader, struct ps_text line)
{
    struct ps_row *row = &reader->row;
    row->has_escapes = true;
    if (!reader->width)
        return read_header(reader, line);
    if (!ps_reader_split(reader, line))
        return false;
    // Files that were joined repeat the header.
    const struct ps_text start = ps_row_cell(row, reader->columns[PS_FIELD_START]);
    const bool is_header = start.length > 2 && start.bytes[0] > '9' && ps_heading_find(start);
    return row->count == 0 || is_header || ps_record_add_row(reader);
}

static bool finish(struct ps_reader *reader)
{
    // With tabs, and the start and the size first, this is a plain list under a title.
    const size_t *columns = reader->columns;
    const bool is_plain =
        reader->row.separator == '\t' && columns[PS_FIELD_START] == 0 && columns[PS_FIELD_SIZE] == 1;
    return ps_records_finish(reader, is_plain ? PS_DOUBT_USUALLY_HEX : PS_DOUBT_USUALLY_DECIMAL);
}

const struct ps_list_format ps_headed_table = {.name = "CSV with a header",
                                               .id = "csv",
                                               .is_table = true,
                                               .vote = vote,
                                               .read = read_line,
                                               .finish = finish};
