// Guessing the layout of a table that has no header, by what its first rows hold.
//
// The start is the column of addresses, the type is the one of words such as `function`, and the name is the
// other text that varies most. A number that keeps its distance from the start, or that counts the rows,
// says nothing new. If one number is left, it is the size or the end.
// So this row is name, start, RVA and size:
//
//     load_level,0x401140,0x1140,0x101
#include "profstream/symbols/formats/reader.h"

#include "profstream/base/alloc.h"

enum { SURVEYED_ROWS = 200, SURVEYED_COLUMNS = 16, LEAST_ADDRESS = 0x1000, LEAST_BASE = 0x10000 };

// How many of the surveyed cells of one column are of each sort.
struct column {
    size_t filled, numbers, addresses, types, sections, conventions;
    size_t repeats, steps; // the same as the cell above, or one more
    size_t shifted, ends;  // as far from the row's first address as in the row above, or a little after it
    uint64_t value, greatest, distance;
    struct ps_buffer text;
};

// A spreadsheet's 4.01E+03 counts, or a first row that has one would pass for a title.
static bool is_like_address(struct ps_text cell)
{
    uint64_t value = 0;
    if (ps_text_address(cell, &value))
        return value >= LEAST_ADDRESS;
    return ps_is_address(cell) || (cell.length > 0 && cell.bytes[0] <= '9' && ps_text_find(cell, "E+"));
}

bool ps_guess_is_row(const struct ps_row *row)
{
    size_t addresses = 0, filled = 0;
    for (size_t i = 0; i < row->count; i++) {
        addresses += is_like_address(row->cells[i]);
        filled += row->cells[i].length > 0;
    }
    return addresses > 0 && filled > 1;
}

static void survey_row(const struct ps_row *row, struct column *columns)
{
    uint64_t start = 0;
    for (size_t i = 0; i < row->count && !start; i++)
        if (is_like_address(row->cells[i]))
            ps_text_hex(row->cells[i], &start);
    for (size_t i = 0; i < PS_MIN(row->count, SURVEYED_COLUMNS); i++) {
        const struct ps_text cell = row->cells[i];
        struct column *column = &columns[i];
        uint64_t value = 0;
        column->filled += cell.length > 0;
        column->addresses += is_like_address(cell);
        column->types += ps_kind_of_type(cell) != PS_KIND_UNKNOWN;
        column->sections += ps_text_starts(cell, ".");
        column->conventions +=
            ps_text_starts(cell, "__") && (ps_text_ends(cell, "call") || ps_text_is(cell, "__cdecl"));
        column->repeats += cell.length > 0 && ps_text_equal(cell, ps_buffer_text(&column->text));
        column->text.length = 0;
        ps_buffer_add(&column->text, cell);
        if (!ps_has_digit(cell) || !ps_text_hex(cell, &value)) {
            column->numbers += cell.length > 0 && cell.bytes[0] >= '0' && cell.bytes[0] <= '9';
            continue;
        }
        const uint64_t distance = value > start ? value - start : start - value;
        column->shifted += distance >= LEAST_BASE &&
                           (column->numbers ? distance == column->distance : distance % LEAST_BASE == 0);
        column->ends += value > start && distance < start;
        column->steps += column->numbers > 0 && value == column->value + 1;
        column->numbers++;
        column->value = value;
        column->distance = distance;
        column->greatest = PS_MAX(column->greatest, value);
    }
}

// Returns the number of rows, which are `first` and those after it that the input has buffered.
static size_t survey(struct ps_reader *reader, struct ps_text first, struct column *columns)
{
    struct ps_text rest = ps_input_bytes(reader->input), line = first;
    size_t rows = 0;
    do {
        if (ps_text_ends(line, "\r"))
            line.length--;
        if (!ps_text_starts(line, "#") && !ps_text_starts(line, "//") && ps_row_split(&reader->row, line) &&
            ps_guess_is_row(&reader->row)) {
            survey_row(&reader->row, columns);
            rows++;
        }
    } while (rows < SURVEYED_ROWS && ps_text_split(&rest, '\n', &line));
    return rows;
}

static bool is_most(size_t part, size_t whole)
{
    return part * 2 > whole;
}

static void choose_texts(size_t *chosen, const struct column *columns, size_t rows)
{
    size_t sections = PS_NO_COLUMN, needed = 0;
    for (size_t i = 0; i < SURVEYED_COLUMNS; i++) {
        const struct column *column = &columns[i];
        const bool is_constant = rows > 1 && column->repeats + 1 == rows;
        if (column->filled == 0 || is_most(column->conventions, column->filled) ||
            is_most(column->numbers, column->filled))
            continue;
        if (column->sections == column->filled) {
            sections = i;
            continue;
        }
        // A later column of types may be of parameters, such as `float`.
        const size_t changes = column->filled - column->repeats;
        if (is_most(column->types, rows) && chosen[PS_FIELD_TYPE] == PS_NO_COLUMN && i <= 4) {
            chosen[PS_FIELD_TYPE] = i;
        } else if (!is_constant && changes > needed) {
            chosen[PS_FIELD_NAME] = i;
            needed =
                changes + rows / 8; // a few blank or repeated names do not hand the role to a later column
        }
    }
    if (chosen[PS_FIELD_TYPE] == PS_NO_COLUMN)
        chosen[PS_FIELD_TYPE] = sections;
}

static bool choose_numbers(struct ps_reader *reader, size_t *chosen, const struct column *columns,
                           size_t rows)
{
    size_t first = 0, candidates = 0;
    while (first < SURVEYED_COLUMNS && !is_most(columns[first].addresses, rows))
        first++;
    if (first == SURVEYED_COLUMNS)
        return ps_fail(reader->error, "no column holds an address in most rows; " PS_NAME_COLUMNS);
    chosen[PS_FIELD_START] = first;
    for (size_t i = 0; i < SURVEYED_COLUMNS; i++) {
        const struct column *column = &columns[i];
        const bool counts_rows = rows > 2 && is_most(column->steps, rows);
        if (i == first || !is_most(column->numbers, column->filled) || counts_rows || column->greatest <= 1)
            continue;
        if (column->shifted + (rows > 1) >= rows) {
            if (column->greatest > columns[chosen[PS_FIELD_START]].greatest)
                chosen[PS_FIELD_START] = i;
        } else if (column->ends == column->numbers && is_most(column->addresses, rows)) {
            chosen[PS_FIELD_END] = i;
        } else {
            chosen[PS_FIELD_SIZE] = i;
            candidates++;
        }
    }
    if (chosen[PS_FIELD_END] != PS_NO_COLUMN)
        chosen[PS_FIELD_SIZE] = PS_NO_COLUMN;
    else if (candidates > 1)
        return ps_fail(reader->error,
                       "it is ambiguous which of %zu columns of numbers is the size; " PS_NAME_COLUMNS,
                       candidates);
    return true;
}

bool ps_guess_columns(struct ps_reader *reader, struct ps_text line, size_t chosen[PS_FIELDS])
{
    struct column columns[SURVEYED_COLUMNS] = {0};
    const size_t rows = survey(reader, line, columns);
    for (size_t i = 0; i < PS_FIELDS; i++)
        chosen[i] = PS_NO_COLUMN;
    choose_texts(chosen, columns, rows);
    const bool ok = choose_numbers(reader, chosen, columns, rows);
    for (size_t i = 0; i < SURVEYED_COLUMNS; i++)
        ps_buffer_free(&columns[i].text);
    return ok && (chosen[PS_FIELD_NAME] != PS_NO_COLUMN ||
                  ps_fail(reader->error, "no column holds names; " PS_NAME_COLUMNS));
}
