// Telling whether the number beside a start is a size in hex, a size in decimal, or an end.
//
// Functions lie one after another, so the right reading ends each just before the next, and a wrong one
// overlaps it or leaves a hole. In these rows, 32 bytes reach the next start exactly, and 0x32 run past it:
//
//     401000 32 f
//     401020 16 g
//
// An image is a better witness, since a function ends with a return, a jump or a call that never returns.
// If neither tells, the format's usual reading holds, and a format that has none is refused.
#include "profstream/symbols/formats/reader.h"

#include "profstream/base/alloc.h"

#define SETTLE PS_PASS_THROUGH "--sizes hex`, `decimal` or `end`"

enum {
    LONGEST_FUNCTION = 16 << 20,
    LONGEST_USUAL_FUNCTION = 1 << 20,
    FEWEST_TO_DOUBT = 4,     // different sizes, none with a letter, that make us doubt that they are hex
    FEWEST_TO_RULE_OUT = 16, // or rule it out
    FEWEST_TO_SHOW_LAST_BYTES = 8,
};

// Returns the length of the mark that a spreadsheet put between thousands, if `text` starts with one.
static size_t group_mark(struct ps_text text)
{
    static const char *const marks[] = {",", ".", " ", "'", "\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x99", NULL};
    for (const char *const *mark = marks; *mark; mark++)
        if (ps_text_starts(text, *mark))
            return strlen(*mark);
    return 0;
}

// A size is whole, so 1,019 and 1.019 and 1019.00 can each mean only one thing.
static bool parse_size(struct ps_text text, uint64_t *size)
{
    for (bool is_first = true; text.length > 0; is_first = false) {
        size_t length = 0;
        while (length < text.length && text.bytes[length] >= '0' && text.bytes[length] <= '9')
            length++;
        uint64_t group = 0;
        if (!ps_text_decimal((struct ps_text){text.bytes, length}, &group) || *size > UINT32_MAX)
            return false;
        if (!is_first && length != 3)
            return group == 0 && length == text.length;
        *size = *size * 1000 + group;
        text = ps_text_between(text.bytes + length, text.bytes + text.length);
        text = ps_text_between(text.bytes + group_mark(text), text.bytes + text.length);
    }
    return true;
}

bool ps_reader_decimal_size(struct ps_reader *reader, struct ps_text cell, uint64_t *size)
{
    *size = 0;
    if (ps_text_address(cell, size) || parse_size(cell, size))
        return true;
    return ps_fail(reader->error, "the size `%.*s` is not a whole decimal number", PS_QUOTE(cell));
}

// Reads a number's digits in another base: rebase(0x32, 16, 10) is 32.
static uint64_t rebase(uint64_t value, uint64_t from, uint64_t to)
{
    uint64_t result = 0;
    for (uint64_t weight = 1; value > 0; value /= from, weight *= to)
        result += value % from * weight;
    return result;
}

bool ps_reader_size(struct ps_reader *reader, struct ps_text cell, uint64_t *size)
{
    struct ps_size_marks *marks = &reader->size_marks;
    if (reader->origin->sizes == PS_SIZES_DECIMAL)
        return ps_reader_decimal_size(reader, cell, size);
    uint64_t decimal = 0;
    marks->has_any = true;
    if (ps_text_address(cell, size)) {
        marks->has_prefix = true;
    } else if (ps_text_hex(cell, size)) {
        const bool is_digits = ps_text_decimal(cell, &decimal);
        marks->has_letter |= !is_digits;
        marks->has_bare_digits |= is_digits && decimal > 9;
        marks->has_padding |= cell.length > 1 && cell.bytes[0] == '0';
    } else if (reader->row.count > 0 && cell.length > 0 && parse_size(cell, &decimal)) {
        marks->has_grouping = marks->has_bare_digits = true;
        *size = rebase(decimal, 10, 16);
    } else {
        return ps_reader_hex(reader, cell, "size", size);
    }
    return true;
}

typedef uint64_t reading(const struct ps_function *function);

static uint64_t as_held(const struct ps_function *function)
{
    return function->size;
}

static uint64_t as_decimal(const struct ps_function *function)
{
    return rebase(function->size, 16, 10);
}

static uint64_t as_end(const struct ps_function *function)
{
    return function->size > function->start ? function->size - function->start : 0;
}

static uint64_t with_last_byte(const struct ps_function *function)
{
    return function->size + (function->size > 0 && function->size < UINT64_MAX - function->start);
}

static void apply(struct ps_functions *table, reading *read)
{
    for (size_t i = 0; i < table->count; i++)
        table->items[i].size = read(&table->items[i]);
}

// How many functions, under one reading, do each of these.
struct score {
    size_t sized, overlap, touch;
    size_t adjoin; // end at the next start, or at the padding before it
    size_t stop;   // end where the image's code stops
};

static bool stops_at(const struct ps_code *code, uint64_t va)
{
    const uint64_t rva = va - code->image->base;
    const size_t next = ps_code_first_mark(code, rva);
    const struct ps_mark *last = next ? &code->marks[next - 1] : NULL;
    return last && ps_mark_end(last) == rva && ps_mark_stops(last) && !ps_mark_is_gap(last);
}

static struct score score(const struct ps_functions *table, reading *read, const struct ps_code *code)
{
    struct score score = {0};
    for (size_t i = 0; i < table->count; i++) {
        const struct ps_function *function = &table->items[i];
        const uint64_t size = read(function);
        if (size == 0)
            continue;
        const uint64_t room = i + 1 < table->count ? function[1].start - function->start : UINT64_MAX;
        score.sized++;
        score.overlap += size > room;
        score.touch += size == room;
        score.adjoin += size <= room && room - size < PS_FUNCTION_ALIGNMENT;
        score.stop += code && stops_at(code, function->start + size);
    }
    return score;
}

static bool holds_ends(const struct ps_functions *table)
{
    bool is_too_long = false;
    for (size_t i = 0; i < table->count; i++) {
        const struct ps_function *function = &table->items[i];
        if (function->size && function->size - function->start > LONGEST_FUNCTION)
            return false;
        is_too_long |= function->size > LONGEST_USUAL_FUNCTION && as_end(function) < function->start;
    }
    return is_too_long || score(table, as_end, NULL).overlap < score(table, as_held, NULL).overlap;
}

bool ps_reader_end_sizes(struct ps_reader *reader, enum ps_size_doubt usual)
{
    const struct ps_size_marks *marks = &reader->size_marks;
    const enum ps_sizes told = reader->origin->sizes;
    struct ps_list *list = reader->list;
    if (!marks->has_any || told == PS_SIZES_HEX)
        return true;
    ps_functions_sort(&list->functions);
    const bool shows_hex = marks->has_letter || marks->has_prefix;
    if (told == PS_SIZES_END || holds_ends(&list->functions)) {
        apply(&list->functions, as_end);
        list->doubt = PS_DOUBT_LAST_BYTE;
    } else if (marks->has_letter
                   ? marks->has_grouping
                   : marks->has_prefix && marks->has_bare_digits && usual != PS_DOUBT_USUALLY_HEX) {
        return ps_fail(reader->error, "some sizes are in hex, and others may be decimal; " SETTLE);
    } else if (marks->has_grouping) {
        apply(&list->functions, as_decimal);
    } else if (marks->has_bare_digits && !shows_hex) {
        list->doubt = marks->has_padding ? PS_DOUBT_USUALLY_HEX : usual;
    }
    const struct score held = score(&list->functions, as_held, NULL);
    if (list->doubt == PS_DOUBT_NONE && held.overlap >= FEWEST_TO_DOUBT && held.overlap * 2 > held.sized)
        ps_warn(reader->error, "%s: %zu of its %zu functions run into the next; is that column their size?",
                list->name, held.overlap, held.sized);
    return true;
}

// Counts sizes that differ in their last two digits. Round ones have no letter there in either base.
static size_t count_varied(const struct ps_functions *table)
{
    bool seen[256] = {0};
    size_t count = 0;
    for (size_t i = 0; i < table->count; i++) {
        const uint64_t size = table->items[i].size;
        if (size > 9 && size % 16 != 0 && !seen[size % 256]) {
            seen[size % 256] = true;
            count++;
        }
    }
    return count;
}

static void settle_last_byte(struct ps_functions *table, const struct ps_code *code)
{
    const struct score next = score(table, as_held, code), last = score(table, with_last_byte, code);
    const bool touches = next.touch == 0 && last.touch > 1 &&
                         (last.touch >= FEWEST_TO_SHOW_LAST_BYTES || last.touch * 2 >= last.sized);
    if (last.stop != next.stop ? last.stop > next.stop : touches)
        apply(table, with_last_byte);
}

// Returns PS_SIZES_GUESS if the evidence favours neither.
static enum ps_sizes weigh(const struct score *hex, const struct score *decimal, size_t varied)
{
    if (hex->stop != decimal->stop && PS_MAX(hex->stop, decimal->stop) * 2 >= hex->sized)
        return hex->stop > decimal->stop ? PS_SIZES_HEX : PS_SIZES_DECIMAL;
    if (decimal->adjoin > hex->adjoin)
        return PS_SIZES_DECIMAL;
    if (hex->adjoin > decimal->adjoin && hex->overlap == decimal->overlap)
        return PS_SIZES_HEX;
    return varied >= FEWEST_TO_RULE_OUT ? PS_SIZES_DECIMAL : PS_SIZES_GUESS;
}

bool ps_sizes_settle(struct ps_list *list, const struct ps_code *code, struct ps_error *error)
{
    struct ps_functions *table = &list->functions;
    const enum ps_size_doubt doubt = list->doubt;
    list->doubt = PS_DOUBT_NONE;
    if (doubt == PS_DOUBT_LAST_BYTE)
        settle_last_byte(table, code);
    if (doubt == PS_DOUBT_NONE || doubt == PS_DOUBT_LAST_BYTE)
        return true;
    const struct score hex = score(table, as_held, code), decimal = score(table, as_decimal, code);
    const size_t varied = count_varied(table);
    enum ps_sizes sizes = weigh(&hex, &decimal, varied);
    const bool hex_overlaps = hex.overlap > decimal.overlap;
    if (doubt == PS_DOUBT_USUALLY_HEX) {
        if (sizes == PS_SIZES_DECIMAL && decimal.stop <= hex.stop)
            ps_warn(error, "%s: the sizes fit only as decimal numbers, and are read so; " SETTLE, list->name);
        if (sizes == PS_SIZES_GUESS && (hex_overlaps || varied >= FEWEST_TO_DOUBT))
            ps_warn(error, "%s: the sizes are read as hex, but may be decimal; " SETTLE, list->name);
    } else if (sizes == PS_SIZES_GUESS) {
        if (doubt == PS_DOUBT_HEX_OR_DECIMAL && !hex_overlaps)
            return ps_fail_placed(error, "%s: it is ambiguous whether the sizes are hex or decimal; " SETTLE,
                                  list->name);
        sizes = PS_SIZES_DECIMAL;
    }
    if (sizes == PS_SIZES_DECIMAL)
        apply(table, as_decimal);
    return true;
}
