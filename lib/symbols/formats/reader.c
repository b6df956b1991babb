// Numbers, names and rows, as every list format reads them.
#include "profstream/symbols/formats/reader.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>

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

bool ps_has_digit(struct ps_text word)
{
    for (size_t i = 0; i < word.length; i++)
        if (word.bytes[i] >= '0' && word.bytes[i] <= '9')
            return true;
    return false;
}

bool ps_is_address(struct ps_text word)
{
    uint64_t value = 0;
    return ps_text_address(word, &value) ||
           (word.length >= 5 && ps_text_hex(word, &value) && ps_has_digit(word));
}

struct ps_function *ps_reader_add(struct ps_reader *reader, bool is_label, uint64_t start, uint64_t size,
                                  struct ps_text name)
{
    // A name that only repeats the address must not hide a symbol's or an import's.
    struct ps_text digits = name = ps_text_trim(name);
    uint64_t named = 0;
    if (ps_text_skip(&digits, "FUN_") && digits.length >= 8 && ps_text_hex(digits, &named) && named == start)
        name.length = 0;
    struct ps_list *list = reader->list;
    return ps_functions_add(is_label ? &list->labels : &list->functions, start, size, name, reader->error);
}

bool ps_reader_need_origin(struct ps_reader *reader, const char *what, const char *base)
{
    if (reader->origin->image || reader->origin->has_base)
        return true;
    return ps_fail_placed(reader->error,
                          "%s: holds %s, not addresses; give the image with --image, or %s with --base",
                          reader->input->name, what, base);
}

uint64_t ps_reader_base(const struct ps_reader *reader)
{
    return reader->origin->image ? reader->origin->image->base : reader->origin->base;
}

bool ps_reader_need_base(struct ps_reader *reader)
{
    return ps_reader_need_origin(reader, "RVAs", "its base address, such as 0x400000 or 0,");
}

bool ps_reader_need_sections(struct ps_reader *reader)
{
    return ps_reader_need_origin(reader, "offsets in sections",
                                 "the address of its first section, such as 0x401000,");
}

bool ps_reader_section(const struct ps_reader *reader, uint64_t number, uint64_t *va)
{
    const struct ps_image *image = reader->origin->image;
    if (number > (image ? image->section_count : 1))
        return false;
    *va = image ? image->sections[number - 1].va : reader->origin->base;
    return true;
}

bool ps_reader_span(struct ps_reader *reader, uint64_t start, uint64_t end, uint64_t *size)
{
    if (end < start)
        return ps_fail(reader->error, "the end %" PRIx64 " is before the start %" PRIx64, end, start);
    *size = end - start;
    return true;
}

static bool has_name(const struct ps_function *label, const void *unused)
{
    (void)unused;
    return label->name != NULL;
}

bool ps_reader_join_names(struct ps_reader *reader)
{
    struct ps_list *list = reader->list;
    if (list->functions.count == 0)
        return true;
    ps_functions_sort(&list->functions);
    for (size_t i = 0; i < list->labels.count; i++) {
        struct ps_function *label = &list->labels.items[i];
        struct ps_function *function = ps_functions_starting(&list->functions, label->start);
        if (!function)
            continue;
        if (function->name)
            free(label->name);
        else
            function->name = label->name;
        label->name = NULL;
    }
    ps_functions_keep(&list->labels, has_name, NULL);
    if (reader->origin->image)
        return true;
    if (list->labels.count > 0)
        ps_warn(reader->error,
                "%s: %zu names start no listed function, and are left out; --image tells which are code",
                list->name, list->labels.count);
    ps_functions_free(&list->labels);
    return true;
}

bool ps_reader_address_cell(struct ps_reader *reader, struct ps_text cell, uint64_t *va)
{
    uint64_t decimal = 0;
    if (!ps_reader_number(reader, cell, "address", va))
        return false;
    if (reader->origin->radix)
        return true;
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
    return check_numeral(reader, reader->least_numeral) && check_numeral(reader, reader->greatest_numeral);
}
