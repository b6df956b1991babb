// The output of nm, with or without -S.
//
// Without -S, `nm --size-sort` prints each size in place of the address. Those numbers rise from just above
// 0, and many lie closer together than functions do.
#include "profstream/symbols/formats/reader.h"

enum { LEAST_ADDRESS = 0x100, LEAST_GAP = 4, ROWS_TO_JUDGE_ORDER = 8 };

// Whether the numbers could be sorted sizes.
struct order {
    bool shows_addresses;
    size_t rows, crowded_rows;
    uint64_t last;
};

struct symbol {
    struct ps_text address, size, name; // the first two may be empty
    char type;
};

static bool is_type(struct ps_text word)
{
    return word.length == 1 && (word.bytes[0] < '0' || word.bytes[0] > '9');
}

static bool parse(struct ps_text line, struct symbol *symbol)
{
    *symbol = (struct symbol){0};
    struct ps_text word = ps_text_word(&line);
    if (!is_type(word)) {
        symbol->address = word;
        word = ps_text_word(&line);
    }
    uint64_t size = 0;
    const struct ps_text rest = ps_text_trim(line);
    const bool is_short_size =
        ps_text_hex(word, &size) && (ps_text_starts(rest, "T ") || ps_text_starts(rest, "t "));
    if (!is_type(word) || is_short_size) {
        symbol->size = word;
        word = ps_text_word(&line);
    }
    if (!is_type(word))
        return false;
    symbol->type = word.bytes[0];
    // After a tab, `nm -l` adds the source file and line.
    line = ps_text_trim(line);
    ps_text_split(&line, '\t', &symbol->name);
    return true;
}

// A type from a to f could as well be the size in a plain list.
static enum ps_vote vote(struct ps_row *row, struct ps_text line)
{
    (void)row;
    struct symbol symbol;
    uint64_t value = 0;
    if (!parse(line, &symbol) || symbol.name.length == 0 || !ps_text_hex(symbol.address, &value) ||
        (symbol.size.length > 0 && !ps_text_hex(symbol.size, &value)))
        return PS_VOTE_NONE;
    const bool is_sure = symbol.size.length > 0 || !ps_text_hex((struct ps_text){&symbol.type, 1}, &value);
    return is_sure ? PS_VOTE_CLOSER_ROW : PS_VOTE_MAYBE;
}

static void note_order(struct order *order, const struct symbol *symbol)
{
    uint64_t value = 0;
    order->shows_addresses |= !ps_text_hex(symbol->address, &value) || symbol->size.length > 0 ||
                              value == 0 || value < order->last ||
                              (order->rows == 0 && value >= LEAST_ADDRESS);
    order->rows++;
    order->crowded_rows += value - order->last < LEAST_GAP;
    order->last = value;
}

static bool read_line(struct ps_reader *reader, struct ps_text line)
{
    struct symbol symbol;
    if (!parse(line, &symbol))
        return ps_text_ends(line, ":") || // the name of a file
               ps_fail(reader->error,
                       "expected `ADDRESS [SIZE] TYPE name`, as nm prints; is the row cut short?");
    note_order(reader->state, &symbol);
    // Names that start with a dot are sections and the assembler's labels.
    const bool is_text = symbol.type == 'T' || symbol.type == 't';
    const bool may_be_code = is_text || symbol.type == 'W' || symbol.type == 'w' || symbol.type == 'i';
    ps_reader_note_digits(reader, symbol.address);
    if (!may_be_code || symbol.address.length == 0 || ps_text_starts(symbol.name, "."))
        return true;
    uint64_t start = 0, size = 0;
    if (!ps_reader_number(reader, symbol.address, "address", &start) ||
        (symbol.size.length > 0 && !ps_reader_number(reader, symbol.size, "size", &size)))
        return false;
    reader->digits.shows_hex |= symbol.size.length > 0 && !ps_text_decimal(symbol.size, &(uint64_t){0});
    return ps_reader_add(reader, !is_text, start, size, symbol.name);
}

static bool finish(struct ps_reader *reader)
{
    const struct order *order = reader->state;
    if (!order->shows_addresses && order->rows >= ROWS_TO_JUDGE_ORDER &&
        order->crowded_rows * 4 >= order->rows)
        return ps_fail(reader->error, "the numbers are sizes, not addresses; give nm -S beside --size-sort");
    return ps_reader_check_radix(reader, true);
}

const struct ps_list_format ps_nm_list = {.name = "nm listing",
                                          .id = "nm",
                                          .state_size = sizeof(struct order),
                                          .vote = vote,
                                          .read = read_line,
                                          .finish = finish};
