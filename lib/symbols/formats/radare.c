// The functions that radare2 and rizin list with afl, as `START BLOCKS SIZE name`,
// or in more columns with afll.
#include "profstream/symbols/formats/reader.h"

#include "profstream/base/alloc.h"

struct state {
    size_t size_column; // by afll's header, or 0
};

struct row {
    uint64_t start, size;
    struct ps_text name;
};

// A function with gaps has two sizes, as in `41 -> 34`: its span and the sum of its blocks. Its span may take
// in other functions, so the lesser is used.
static bool parse_short(struct ps_text line, struct row *row)
{
    uint64_t blocks = 0, other = 0;
    if (!ps_text_address(ps_text_word(&line), &row->start) ||
        !ps_text_decimal(ps_text_word(&line), &blocks) || !ps_text_decimal(ps_text_word(&line), &row->size))
        return false;
    row->name = ps_text_trim(line);
    if (ps_text_is(ps_text_word(&line), "->")) {
        if (!ps_text_decimal(ps_text_word(&line), &other))
            return false;
        row->size = PS_MIN(row->size, other);
        row->name = ps_text_trim(line);
    }
    return row->name.length > 0 && (row->name.bytes[0] < '0' || row->name.bytes[0] > '9');
}

static bool parse_long(struct ps_text line, size_t size_column, struct row *row)
{
    if (!ps_text_address(ps_text_word(&line), &row->start))
        return false;
    for (size_t i = 1; i < size_column; i++)
        ps_text_word(&line);
    if (!ps_text_decimal(ps_text_word(&line), &row->size))
        return false;
    while (line.length > 0)
        row->name = ps_text_word(&line);
    return row->name.length > 0 && !ps_text_decimal(row->name, &(uint64_t){0});
}

// Returns the place of `size` in afll's header, or 0 for another line.
static size_t find_size_column(struct ps_text line)
{
    if (!ps_text_is(ps_text_word(&line), "address") || !ps_text_find(line, " nbbs "))
        return 0;
    for (size_t column = 1; line.length > 0; column++)
        if (ps_text_is(ps_text_word(&line), "size"))
            return column;
    return 0;
}

static enum ps_vote vote(struct ps_row *scratch, struct ps_text line)
{
    (void)scratch;
    if (find_size_column(line))
        return PS_VOTE_HEADER;
    return parse_short(line, &(struct row){0}) ? PS_VOTE_CLOSER_ROW : PS_VOTE_NONE;
}

static bool read_line(struct ps_reader *reader, struct ps_text line)
{
    struct state *state = reader->state;
    // A copy from the terminal has prompts, such as `[0x00401020]>`.
    if (line.bytes[0] == '[' || line.bytes[0] == '=')
        return true;
    if (find_size_column(line)) {
        state->size_column = find_size_column(line);
        return true;
    }
    struct row row = {0};
    if (state->size_column ? !parse_long(line, state->size_column, &row) : !parse_short(line, &row))
        return ps_fail(reader->error,
                       "expected `0xSTART BLOCKS SIZE name`, as afl prints; is the row cut short?");
    // The prefix says where radare2 found the name.
    const bool is_thunk = ps_text_skip(&row.name, "sym.imp.");
    struct ps_text digits = row.name;
    if (ps_text_skip(&digits, "fcn.") && ps_text_hex(digits, &(uint64_t){0}))
        row.name.length = 0;
    else if (!ps_text_skip(&row.name, "sym."))
        ps_text_skip(&row.name, "dbg.");
    struct ps_function *function = ps_reader_add(reader, false, row.start, row.size, row.name);
    if (function)
        function->is_thunk = is_thunk;
    return function != NULL;
}

const struct ps_list_format ps_radare_list = {.name = "radare2 afl listing",
                                              .id = "radare",
                                              .state_size = sizeof(struct state),
                                              .vote = vote,
                                              .read = read_line};
