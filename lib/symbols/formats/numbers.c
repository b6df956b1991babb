// Reading addresses, and noticing those that are not the hex numbers that they seem.
//
// Only its digits give away a list in decimal or octal. In hex, three addresses of five have a letter in
// their last two digits, unless they are round, and functions tend to start at round ones. So a list with no
// letter at all is doubted if it is long, if its addresses end in many ways, or if they are round only in
// decimal, as 4198464 (0x401040) is.
#include "profstream/symbols/formats/reader.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>

enum { ROUND = 16, ROWS_TO_DOUBT = 16, ENDINGS_TO_DOUBT = 3, USUAL_CODE_BYTES = 1 << 20 };

#define AVOID_SPREADSHEET "save the list again from its source, or import every column as text"

// Such as 4.01E+03, 4,01E+03 or 4011.0.
static bool is_real_number(struct ps_text cell)
{
    char *copy = ps_text_copy(cell);
    const bool is_real = strspn(copy, "0123456789") > 0 && strpbrk(copy, ".,+") &&
                         strspn(copy, "0123456789.,Ee+") == cell.length;
    free(copy);
    return is_real;
}

bool ps_reader_hex(struct ps_reader *reader, struct ps_text cell, const char *what, uint64_t *value)
{
    if (ps_text_hex(cell, value))
        return true;
    if (is_real_number(cell))
        return ps_fail(
            reader->error,
            "the %s `%.*s` is lost: a spreadsheet took hex for a decimal number; " AVOID_SPREADSHEET, what,
            PS_QUOTE(cell));
    if (cell.length == 0)
        return ps_fail(reader->error, "the row has no %s: it is cut short, or is a total or a note to remove",
                       what);
    return ps_fail(reader->error, "the %s `%.*s` is not a hex number of up to 64 bits", what, PS_QUOTE(cell));
}

// Says whether linkers put a program there.
static bool is_usual_address(uint64_t va)
{
    static const uint64_t bases[] = {0x400000, 0x8048000, 0x10000000, 0x140000000, 0x180000000};
    for (size_t i = 0; i < PS_COUNT(bases); i++)
        if (va - bases[i] < USUAL_CODE_BYTES)
            return true;
    return false;
}

void ps_reader_note_digits(struct ps_reader *reader, struct ps_text cell)
{
    struct ps_digits *digits = &reader->digits;
    uint64_t hex = 0, decimal = 0;
    if (digits->shows_hex || reader->origin->radix || !ps_text_hex(cell, &hex))
        return;
    digits->shows_hex = !ps_text_decimal(cell, &decimal);
    digits->has_unusual_address |= !is_usual_address(hex);
    digits->rows++;
    digits->round_in_decimal += decimal % ROUND == 0;
    if (hex % ROUND != 0 && !digits->has_ending[hex % 256]) {
        digits->has_ending[hex % 256] = true;
        digits->endings++;
    }
}

bool ps_reader_number(struct ps_reader *reader, struct ps_text cell, const char *what, uint64_t *value)
{
    const unsigned radix = reader->origin->radix;
    if (radix == 0 || radix == 16 || ps_text_address(cell, value))
        return ps_reader_hex(reader, cell, what, value);
    bool ok = cell.length > 0;
    *value = 0;
    for (size_t i = 0; ok && i < cell.length; i++) {
        const unsigned digit = (unsigned)(cell.bytes[i] - '0');
        ok = digit < radix && *value <= (UINT64_MAX - digit) / radix;
        *value = *value * radix + digit;
    }
    return ok || ps_fail(reader->error, "the %s `%.*s` is not a number in base %u, as --radix says", what,
                         PS_QUOTE(cell), radix);
}

bool ps_reader_check_radix(struct ps_reader *reader, bool is_likely)
{
    const struct ps_digits *digits = &reader->digits;
    const bool is_doubtful = digits->rows >= ROWS_TO_DOUBT || digits->endings >= ENDINGS_TO_DOUBT ||
                             (digits->endings > 0 && digits->round_in_decimal == digits->rows);
    if (digits->shows_hex)
        return true;
    if (is_doubtful && is_likely)
        return ps_fail(reader->error,
                       "no address has a letter, so they may be decimal or octal, not hex; " PS_NAME_RADIX);
    if ((is_doubtful || is_likely) && digits->has_unusual_address && !reader->origin->image)
        ps_warn(reader->error,
                "%s: the addresses are read as hex, but may be decimal or octal; " PS_NAME_RADIX,
                reader->list->name);
    return true;
}

bool ps_reader_address_cell(struct ps_reader *reader, struct ps_text cell, uint64_t *va)
{
    uint64_t decimal = 0;
    if (!ps_reader_number(reader, cell, "address", va))
        return false;
    if (reader->origin->radix)
        return true;
    ps_reader_note_digits(reader, cell);
    const struct ps_numeral numeral = {*va, reader->input->line};
    if (cell.bytes[0] == '0' || !ps_text_decimal(cell, &decimal)) {
        reader->least_intact = reader->greatest_intact ? PS_MIN(reader->least_intact, *va) : *va;
        reader->greatest_intact = PS_MAX(reader->greatest_intact, *va);
        return true;
    }
    if (!reader->least_numeral.line || *va < reader->least_numeral.value)
        reader->least_numeral = numeral;
    if (*va > reader->greatest_numeral.value)
        reader->greatest_numeral = numeral;
    return true;
}

static bool is_among_intact(const struct ps_reader *reader, uint64_t va)
{
    return va >= reader->least_intact / 2 && va / 2 <= reader->greatest_intact;
}

// A spreadsheet reads 004011e0 as 4011, and 004012e3 as 4012000. Such a cell lies far from the other
// addresses, and among them once its exponent is put back.
static bool check_numeral(struct ps_reader *reader, struct ps_numeral numeral)
{
    if (numeral.value == 0 || is_among_intact(reader, numeral.value))
        return true;
    for (uint64_t digits = numeral.value, exponent = 0; exponent <= 9; digits >>= 4, exponent++) {
        const uint64_t original = digits << 8 | 0xe0 | exponent;
        if (digits >= 0x100 && is_among_intact(reader, original))
            return ps_fail_placed(reader->error,
                                  "%s:%" PRIu64 ": the address %" PRIx64
                                  " is lost: a spreadsheet took hex such "
                                  "as %08" PRIx64 " for a number with an exponent; " AVOID_SPREADSHEET,
                                  reader->input->name, numeral.line, numeral.value, original);
        if (digits & 0xf)
            break;
    }
    return true;
}

bool ps_reader_check_cells(struct ps_reader *reader)
{
    // Leading zeros speak for hex, and disassemblers write nothing else.
    const bool is_hex = reader->dialect == PS_DIALECT_GHIDRA || reader->dialect == PS_DIALECT_IDA;
    const bool is_likely = !reader->greatest_intact && reader->digits.rows >= ROWS_TO_DOUBT;
    return check_numeral(reader, reader->least_numeral) && check_numeral(reader, reader->greatest_numeral) &&
           (is_hex || ps_reader_check_radix(reader, is_likely));
}
