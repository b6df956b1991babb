// The output of nm, with or without -S.
//
// `nm -t d` and `nm -t o` print the same rows in decimal and in octal, and only the digits give that away. In
// hex, three addresses of five have a letter in their last two digits, unless they are round, and functions
// tend to start at round ones. So a listing with no letter at all is refused if it is long, if its addresses
// end in many ways, or if they are round only in decimal, as 4198464 (0x401040) is. A shorter one
// gets a warning, unless it lies where linkers put a program, or an image will judge it.
//
// Without -S, `nm --size-sort` prints each size in place of the address. Those numbers rise from just above
// 0, and many lie closer together than functions do.
#include "profstream/symbols/formats/reader.h"

#include "profstream/base/alloc.h"

enum { ROUND = 16, ROWS_TO_REFUSE = 16, ENDINGS_TO_REFUSE = 3, USUAL_CODE_BYTES = 1 << 20 };

enum { LEAST_ADDRESS = 0x100, LEAST_GAP = 4, ROWS_TO_JUDGE_ORDER = 8 };

// What the numbers say about their radix.
struct digits {
    bool shows_hex, has_unusual_address;
    size_t rows, round_in_decimal;
    size_t endings; // the different last bytes, of the addresses that are not round in hex
    bool has_ending[256];
};

// Whether the numbers could be sorted sizes.
struct order {
    bool shows_addresses;
    size_t rows, crowded_rows;
    uint64_t last;
};

struct state {
    struct digits digits;
    struct order order;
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

static bool is_usual_address(uint64_t va)
{
    static const uint64_t bases[] = {0x400000, 0x8048000, 0x10000000, 0x140000000, 0x180000000};
    for (size_t i = 0; i < PS_COUNT(bases); i++)
        if (va - bases[i] < USUAL_CODE_BYTES)
            return true;
    return false;
}

static void note_digits(struct digits *digits, const struct symbol *symbol)
{
    uint64_t hex = 0, decimal = 0, size = 0;
    if (digits->shows_hex || !ps_text_hex(symbol->address, &hex))
        return;
    digits->shows_hex = !ps_text_decimal(symbol->address, &decimal) ||
                        (symbol->size.length > 0 && !ps_text_decimal(symbol->size, &size));
    digits->has_unusual_address |= !is_usual_address(hex);
    digits->rows++;
    digits->round_in_decimal += decimal % ROUND == 0;
    if (hex % ROUND != 0 && !digits->has_ending[hex % 256]) {
        digits->has_ending[hex % 256] = true;
        digits->endings++;
    }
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
    struct state *state = reader->state;
    struct symbol symbol;
    if (!parse(line, &symbol))
        return ps_text_ends(line, ":") || // the name of a file
               ps_fail(reader->error,
                       "expected `ADDRESS [SIZE] TYPE name`, as nm prints; is the row cut short?");
    note_digits(&state->digits, &symbol);
    note_order(&state->order, &symbol);
    // Names that start with a dot are sections and the assembler's labels.
    const bool is_text = symbol.type == 'T' || symbol.type == 't';
    const bool may_be_code = is_text || symbol.type == 'W' || symbol.type == 'w' || symbol.type == 'i';
    if (!may_be_code || symbol.address.length == 0 || ps_text_starts(symbol.name, "."))
        return true;
    uint64_t start = 0, size = 0;
    return ps_reader_number(reader, symbol.address, "address", &start) &&
           (symbol.size.length == 0 || ps_reader_number(reader, symbol.size, "size", &size)) &&
           ps_reader_add(reader, !is_text, start, size, symbol.name);
}

static bool check_radix(struct ps_reader *reader, const struct digits *digits)
{
    if (digits->shows_hex || reader->origin->radix)
        return true;
    if (digits->rows >= ROWS_TO_REFUSE || digits->endings >= ENDINGS_TO_REFUSE ||
        (digits->endings > 0 && digits->round_in_decimal == digits->rows))
        return ps_fail(reader->error,
                       "no address has a letter, so they may be decimal or octal, not hex; " PS_NAME_RADIX);
    if (digits->has_unusual_address && !reader->origin->image)
        ps_warn(reader->error,
                "%s: the addresses are read as hex, but may be decimal or octal; " PS_NAME_RADIX,
                reader->list->name);
    return true;
}

static bool finish(struct ps_reader *reader)
{
    const struct state *state = reader->state;
    const struct order *order = &state->order;
    if (!order->shows_addresses && order->rows >= ROWS_TO_JUDGE_ORDER &&
        order->crowded_rows * 4 >= order->rows)
        return ps_fail(reader->error, "the numbers are sizes, not addresses; give nm -S beside --size-sort");
    return check_radix(reader, &state->digits);
}

const struct ps_list_format ps_nm_list = {.name = "nm listing",
                                          .id = "nm",
                                          .state_size = sizeof(struct state),
                                          .vote = vote,
                                          .read = read_line,
                                          .finish = finish};
