// The one reader of tables. It finds a layout, which says where each field is,
// and makes a record of each row.
//
// The layout comes from the first of these that there is: --columns, a header, a row in a well-known layout,
// or a guess from what the first rows hold.
#include "profstream/symbols/formats/reader.h"

#include "profstream/base/alloc.h"

// Blanks part the cells only where the layout is known, since a name may hold them too.
#define SEPARATORS "\t,;| "

#define IDA_COLUMNS "function name,segment,start,length"
#define TYPED_COLUMNS "name,type,start,size"

struct layout {
    size_t columns[PS_FIELDS]; // each a place in the row, or PS_NO_COLUMN
    size_t width;              // the most cells that a row may have, or 0 if that is not known
    enum ps_dialect dialect;
    enum ps_size_doubt usual;
};

// Returns whether a cell of `row` is a heading of the starts.
static bool read_headings(const struct ps_row *row, struct layout *layout)
{
    struct ps_heading best[PS_FIELDS] = {0};
    *layout = (struct layout){.width = row->count, .usual = PS_DOUBT_HEX_OR_DECIMAL};
    for (size_t i = 0; i < PS_FIELDS; i++)
        layout->columns[i] = PS_NO_COLUMN;
    for (size_t column = 0; column < row->count; column++) {
        const struct ps_heading heading = ps_heading_find(row->cells[column]);
        if (heading.merit > best[heading.field].merit) {
            best[heading.field] = heading;
            layout->columns[heading.field] = column;
        }
    }
    layout->dialect = best[PS_FIELD_START].dialect;
    if (best[PS_FIELD_SIZE].merit)
        layout->columns[PS_FIELD_END] = PS_NO_COLUMN;
    return best[PS_FIELD_START].merit > 0;
}

static bool read_columns(const char *columns, struct layout *layout)
{
    struct ps_row row = {.separator = ','};
    bool ok = ps_row_split(&row, ps_text_of(columns)) && read_headings(&row, layout);
    for (size_t i = 0; ok && i < row.count; i++)
        ok = ps_text_is(row.cells[i], "-") || ps_heading_find(row.cells[i]).merit;
    ps_row_free(&row);
    return ok;
}

bool ps_list_columns_are_valid(const char *columns)
{
    return read_columns(columns, &(struct layout){0});
}

static bool opens_comment(struct ps_text word)
{
    return ps_text_starts(word, "//") || ps_text_starts(word, ";") || ps_text_is(word, "#");
}

// Where blanks part the cells, the name takes the words that the other columns leave.
static bool split(struct ps_row *row, struct ps_text line, const struct layout *layout)
{
    if (row->separator != ' ')
        return ps_row_split(row, line);
    size_t words = 0;
    for (struct ps_text rest = line, word; (word = ps_text_word(&rest)).length > 0 && !opens_comment(word);)
        words++;
    for (row->count = 0; row->count < PS_MIN(words, layout->width); row->count++) {
        struct ps_text cell = ps_text_word(&line);
        for (size_t i = layout->width; row->count == layout->columns[PS_FIELD_NAME] && i < words; i++) {
            const struct ps_text word = ps_text_word(&line);
            cell = ps_text_between(cell.bytes, word.bytes + word.length);
        }
        row->cells[row->count] = cell;
    }
    return true;
}

static bool is_header(struct ps_row *row, struct ps_text line, struct layout *layout)
{
    for (const char *separator = SEPARATORS; (row->separator = *separator) != ' '; separator++) {
        if (!ps_row_split(row, line) || row->count < 2 || !read_headings(row, layout))
            continue;
        // With tabs, and the start and the size first, this is a plain list under a title.
        const bool is_plain = row->separator == '\t' && layout->columns[PS_FIELD_START] == 0 &&
                              layout->columns[PS_FIELD_SIZE] == 1;
        layout->usual = is_plain ? PS_DOUBT_USUALLY_HEX : PS_DOUBT_USUALLY_DECIMAL;
        // IDA calls the size Length, and shows no end.
        if (ps_row_column(row, "Function name") != PS_NO_COLUMN &&
            ps_row_column(row, "Start") != PS_NO_COLUMN && ps_row_column(row, "Size") == PS_NO_COLUMN &&
            ps_row_column(row, "End") == PS_NO_COLUMN)
            layout->dialect = PS_DIALECT_IDA;
        return true;
    }
    return false;
}

// A damaged address counts too, or a first row that has one would pass for a title.
static bool is_like_start(struct ps_text cell)
{
    return ps_text_hex(cell, &(uint64_t){0}) || ps_text_starts(cell, "0") || ps_text_find(cell, "E+");
}

// Other tables have a type, or a name, where IDA has the segment, and write numbers with 0x.
static bool is_ida_row(const struct ps_row *row)
{
    uint64_t value = 0;
    const struct ps_text name = row->cells[0], segment = ps_row_cell(row, 1), start = ps_row_cell(row, 2);
    if (start.length < 4 || !is_like_start(start) || segment.length < 2 || ps_text_hex(segment, &value) ||
        ps_text_find(segment, " "))
        return false;
    return ps_text_starts(segment, ".") || ps_text_is(segment, "CODE") ||
           (ps_kind_of_type(name) == PS_KIND_UNKNOWN && ps_kind_of_type(segment) == PS_KIND_UNKNOWN &&
            !ps_is_address(name) && !ps_text_decimal(name, &value) && !ps_text_address(start, &value));
}

// Such as `load_level FUNC32 00401140 101`.
static bool is_typed_row(struct ps_text line)
{
    ps_text_word(&line);
    for (struct ps_text word; (word = ps_text_word(&line)).length > 0;)
        if (ps_text_is_nocase(word, "FUNC32") || ps_text_is_nocase(word, "FUNC64") ||
            ps_text_is(word, "DATA32"))
            return ps_has_digit(ps_text_word(&line));
    return false;
}

// Returns the vote of a line that is no header, and leaves it split.
static enum ps_vote vote_on_row(struct ps_row *row, struct ps_text line)
{
    row->separator = ' ';
    if (is_typed_row(line))
        return PS_VOTE_CLOSER_ROW;
    for (const char *separator = SEPARATORS; (row->separator = *separator) != ' '; separator++) {
        if (!ps_row_split(row, line))
            continue;
        if (is_ida_row(row))
            return PS_VOTE_CLOSER_ROW;
        if (ps_guess_is_row(row))
            return PS_VOTE_ROW;
    }
    return PS_VOTE_NONE;
}

static enum ps_vote vote(struct ps_row *row, struct ps_text line)
{
    const enum ps_vote as_row = vote_on_row(row, line);
    return !as_row && is_header(row, line, &(struct layout){0}) ? PS_VOTE_HEADER : as_row;
}

// reccmp needs no names, but a column that we do not know may hold them.
static bool check_names(struct ps_reader *reader, const struct layout *layout)
{
    if (layout->columns[PS_FIELD_NAME] != PS_NO_COLUMN || layout->columns[PS_FIELD_SYMBOL] != PS_NO_COLUMN)
        return true;
    if (layout->dialect == PS_DIALECT_GHIDRA)
        return ps_fail(reader->error, "the header has no Name column; show it in Ghidra, and export again");
    for (size_t column = 0; column < layout->width; column++) {
        const struct ps_text cell = reader->row.cells[column];
        if (cell.length > 0 && !ps_heading_find(cell).merit)
            return ps_fail(reader->error,
                           "the header has no `name` column; if that is `%.*s`, " PS_NAME_COLUMNS,
                           PS_QUOTE(cell));
    }
    return true;
}

// The first row is the first line that has a start where --columns says. Lines above it are titles.
static bool is_first_row(struct ps_reader *reader, struct ps_text line, struct layout *layout)
{
    struct ps_row *row = &reader->row;
    for (const char *separator = SEPARATORS; (row->separator = *separator); separator++) {
        const bool is_split = split(row, line, layout) && row->count >= PS_MIN(layout->width, 2);
        const struct ps_text start = ps_row_cell(row, layout->columns[PS_FIELD_START]);
        if (is_split && is_like_start(start) && ps_has_digit(start) && !ps_text_find(start, " "))
            return true;
    }
    return false;
}

// Without a count of cells to go by, only its brackets show that a name such as f(int,int) was cut in two.
static bool is_cut(struct ps_text name)
{
    size_t opened = 0, closed = 0;
    for (size_t i = 0; i < name.length; i++) {
        opened += name.bytes[i] == '(' || name.bytes[i] == '<';
        closed += name.bytes[i] == ')' || name.bytes[i] == '>';
    }
    return opened > closed && !ps_text_find(name, "operator");
}

static bool read_row(struct ps_reader *reader, struct ps_text line, const struct layout *layout)
{
    struct ps_row *row = &reader->row;
    if (!split(row, line, layout))
        return ps_fail(reader->error, "a quote is left open; is the row cut short?");
    while (row->count > 0 && row->cells[row->count - 1].length == 0)
        row->count--;
    if (layout->width && row->count > layout->width)
        return ps_fail(reader->error, "the row has %zu cells for %zu columns; quote a cell that holds `%c`",
                       row->count, layout->width, row->separator);
    struct ps_text fields[PS_FIELDS];
    for (size_t i = 0; i < PS_FIELDS; i++)
        fields[i] = ps_row_cell(row, layout->columns[i]);
    const struct ps_text name = fields[PS_FIELD_NAME], start = fields[PS_FIELD_START];
    if (!layout->width && row->separator == ',' && row->count > layout->columns[PS_FIELD_NAME] + 1 &&
        layout->dialect != PS_DIALECT_IDA && is_cut(name))
        return ps_fail(reader->error, "the name `%.*s` is cut at a comma; quote it", PS_QUOTE(name));
    // Files that were joined repeat the header.
    const bool is_repeat = start.length > 2 && start.bytes[0] > '9' && ps_heading_find(start).merit;
    return row->count == 0 || is_repeat || ps_record_add(reader, fields);
}

struct state {
    bool has_layout;
    struct layout layout;
};

// Sets the layout by a table's first line, unless that is a title above what --columns describes.
static bool find_layout(struct ps_reader *reader, struct ps_text line, struct state *state)
{
    struct layout *layout = &state->layout;
    struct ps_row *row = &reader->row;
    state->has_layout = row->has_escapes = true;
    if (reader->origin->columns) {
        state->has_layout =
            read_columns(reader->origin->columns, layout) && is_first_row(reader, line, layout);
        return true;
    }
    const enum ps_vote as_row = vote_on_row(row, line);
    if (as_row == PS_VOTE_CLOSER_ROW) {
        const bool is_ida = row->separator != ' ';
        read_columns(is_ida ? IDA_COLUMNS : TYPED_COLUMNS, layout);
        layout->dialect = is_ida ? PS_DIALECT_IDA : PS_DIALECT_TYPED;
        return true;
    }
    if (as_row == PS_VOTE_ROW) {
        layout->usual = PS_DOUBT_HEX_OR_DECIMAL;
        return ps_guess_columns(reader, line, layout->columns);
    }
    return is_header(row, line, layout) ? check_names(reader, layout)
                                        : ps_fail(reader->error, "the header has a stray backslash");
}

static bool read_line(struct ps_reader *reader, struct ps_text line)
{
    struct state *state = reader->state;
    if (!state->has_layout) {
        if (!find_layout(reader, line, state))
            return false;
        reader->dialect = state->layout.dialect;
        // IDA's flags follow its other columns, and it escapes nothing.
        if (reader->dialect == PS_DIALECT_IDA) {
            state->layout.width = 0;
            reader->row.has_escapes = false;
        }
    }
    return !state->has_layout || read_row(reader, line, &state->layout);
}

static bool finish(struct ps_reader *reader)
{
    return ps_records_finish(reader, ((const struct state *)reader->state)->layout.usual);
}

const struct ps_list_format ps_table = {.name = "table",
                                        .id = "table",
                                        .state_size = sizeof(struct state),
                                        .is_table = true,
                                        .vote = vote,
                                        .read = read_line,
                                        .finish = finish};
