// The name that a function is registered under: in a table, or by code that hands over both.
#include "describer.h"

#include "profstream/base/alloc.h"
#include "profstream/base/rank.h"

#include <ctype.h>

enum {
    LONGEST_NAME = 64,
    MOST_USES = 8, // a function that is referred to more often serves many names
    MOST_NAME_USES = 4,
    WIDEST_ROW = 16,   // in words
    MOST_ROWS = 2048,  // on each side of a function's own
    NEARBY_BYTES = 96, // of code, between the parts of one registration
};

static bool is_name(struct ps_describer *describer, uint32_t rva)
{
    struct ps_string string;
    if (ps_is_code(describer, rva) || !ps_peek_string(describer, rva, &string) || string.length < 2 ||
        string.length > LONGEST_NAME)
        return false;
    // Consoles have commands such as +attack and /quit.
    const char *name = string.text + (strchr("+-/", string.text[0]) != NULL);
    for (const char *at = name; *at; at++)
        if (!isalnum(*at) && !strchr("_.:-", *at))
            return false;
    return (isalpha(*name) || *name == '_') && string.text[string.length - 1] != ':';
}

// Returns the name that the field at `place` points to, or holds as an array; or 0.
static uint32_t name_in_field(struct ps_describer *describer, uint32_t place)
{
    const uint32_t target = ps_pointer_at(describer, place);
    if (target)
        return is_name(describer, target) ? target : 0;
    struct ps_cursor bytes = ps_peek(describer, place - 1);
    const bool is_tail = isgraph(ps_cursor_u8(&bytes)) && !ps_pointer_at(describer, place - describer->word);
    return !is_tail && is_name(describer, place) ? place : 0;
}

// Counts the functions in the rows after the one at `place`, for as long as each has a name `offset` away.
static uint32_t count_rows(struct ps_describer *describer, uint32_t place, uint32_t offset, uint32_t step)
{
    uint32_t count = 0;
    for (uint32_t row = 0; row < MOST_ROWS; row++) {
        place += step;
        const uint32_t function = ps_pointer_at(describer, place);
        const bool is_function = function == PS_OTHER_MODULE || ps_is_code(describer, function);
        if ((function && !is_function) || !name_in_field(describer, place + offset))
            break;
        count += is_function;
    }
    return count;
}

static uint32_t count_functions(const struct ps_describer *describer, uint32_t place, uint32_t bytes)
{
    uint32_t count = 0;
    for (uint32_t at = 0; at < bytes; at += describer->word)
        count += ps_is_code(describer, ps_pointer_at(describer, place + at));
    return count;
}

// A way to read the words around a function as a row of a table.
struct layout {
    uint32_t offset;     // from the function to its name, modulo 2^32
    uint32_t other_rows; // that have a function and fit too
};

// Finds the best layout with the name on one side of the function: `step` is a word, or minus a word.
static struct layout find_layout(struct ps_describer *describer, uint32_t place, uint32_t stride,
                                 uint32_t step)
{
    struct layout best = {0};
    for (uint32_t words = 1; words < stride / describer->word; words++) {
        const uint32_t offset = words * step;
        if (!name_in_field(describer, place + offset))
            continue;
        const uint32_t rows =
            count_rows(describer, place, offset, stride) + count_rows(describer, place, offset, -stride);
        if (rows > best.other_rows)
            best = (struct layout){offset, rows};
    }
    return best;
}

// Says whether a table starts at one of the names before this function, in its own row or an earlier one.
static bool starts_with_name(const struct ps_describer *describer, uint32_t place, uint32_t stride,
                             uint32_t offset)
{
    for (uint32_t row = 0; row < MOST_ROWS && ps_is_code(describer, ps_pointer_at(describer, place));
         row++, place -= stride)
        if (ps_is_referred_to(describer, place + offset))
            return true;
    return false;
}

// A function may only happen to lie beside a table.
static bool is_row(const struct ps_describer *describer, uint32_t place, uint32_t stride,
                   struct layout layout)
{
    const uint32_t word = describer->word, name = place + layout.offset;
    const uint32_t first = PS_MIN(name, place), last = PS_MAX(name, place);
    size_t count;
    for (uint32_t at = last; at > first; at -= word)
        if (ps_references_to(&describer->pointers, at, &count))
            return false;
    // More functions than a getter and a setter belong to an object, such as a driver, or to narrower rows.
    if (last - first > 2 * word)
        return layout.other_rows >= 2 && count_functions(describer, place - stride, 2 * stride) <= 2;
    return count_functions(describer, first, stride) <= 2;
}

// Within a table, the name after a function fits as well as the one before. Only at the table's ends does
// the wrong pairing leave a function over, so the right one is that which pairs the most.
static uint32_t name_in_table(struct ps_describer *describer, uint32_t place)
{
    const uint32_t word = describer->word;
    if (ps_is_in_virtual_table(describer, place))
        return 0;
    for (uint32_t stride = 2 * word; stride <= WIDEST_ROW * word; stride += word) {
        const struct layout before = find_layout(describer, place, stride, -word);
        const struct layout after = find_layout(describer, place, stride, word);
        if (!before.other_rows && !after.other_rows)
            continue;
        if (before.other_rows == after.other_rows &&
            !starts_with_name(describer, place, stride, before.offset))
            return 0;
        const struct layout best = after.other_rows > before.other_rows ? after : before;
        return is_row(describer, place, stride, best) ? name_in_field(describer, place + best.offset) : 0;
    }
    return 0;
}

// The instructions from one transfer of control to the next.
struct run {
    uint32_t name, name_count, function_count;
    bool has_place; // one of them has its operand at the place that was asked about
    bool ends_in_call;
};

static struct run read_run(struct ps_describer *describer, uint32_t at, uint32_t place)
{
    struct run run = {0};
    struct ps_instruction instruction;
    while (at < (uint64_t)place + NEARBY_BYTES && ps_peek_instruction(describer, at, &instruction)) {
        at += instruction.length;
        const uint32_t target = ps_address_taken(describer, &instruction);
        const enum ps_operation operation = instruction.operation;
        run.has_place |= target && at == place + 4;
        run.function_count += ps_is_code(describer, target);
        if (target && is_name(describer, target)) {
            run.name = target;
            run.name_count++;
        }
        if (operation != PS_OP_CALL && operation != PS_OP_JUMP && operation != PS_OP_BRANCH &&
            operation != PS_OP_RETURN)
            continue;
        run.ends_in_call = operation == PS_OP_CALL || operation == PS_OP_JUMP;
        if (at > place)
            break;
        run = (struct run){0};
    }
    return run;
}

// Code cannot be decoded backwards, but decoding from any earlier byte soon falls into step.
static struct run run_around(struct ps_describer *describer, uint32_t place)
{
    struct run run = {0};
    for (uint32_t lead = NEARBY_BYTES; lead > 0 && !run.has_place; lead -= lead > 16 ? 5 : 1)
        if (lead < place && ps_is_code(describer, place - lead))
            run = read_run(describer, place - lead, place);
    return run;
}

// Counts the names and functions that code mentions by turns, going one way from the function at `index`.
// Sets `*name` to the first.
static uint32_t count_turns(struct ps_describer *describer, size_t index, size_t step, uint32_t *name)
{
    const struct ps_references *mentions = &describer->mentions;
    uint32_t count = 0, last = mentions->by_place[index].place;
    for (index += step; index < mentions->count && count < MOST_ROWS; index += step) {
        const struct ps_reference *mention = &mentions->by_place[index];
        if (PS_MAX(mention->place, last) - PS_MIN(mention->place, last) > NEARBY_BYTES)
            break;
        const bool is_function = ps_is_code(describer, mention->target);
        if (!is_function && !is_name(describer, mention->target))
            continue;
        if (is_function != count % 2)
            break;
        if (count++ == 0)
            *name = mention->target;
        last = mention->place;
    }
    return count;
}

// One call may take both. Or they go in separate calls, as to Lua, or are stored; then only a series of
// whole pairs shows which belong together.
static uint32_t name_in_code(struct ps_describer *describer, uint32_t place)
{
    const struct run run = run_around(describer, place);
    if (!run.has_place)
        return 0;

    if (run.ends_in_call && run.function_count == 1 && run.name_count > 0)
        return run.name_count == 1 ? run.name : 0;
    const size_t index = PS_RANK(describer->mentions.by_place, describer->mentions.count, place, place) - 1;
    uint32_t earlier = 0, later = 0;
    const uint32_t before = count_turns(describer, index, SIZE_MAX, &earlier);
    const uint32_t after = count_turns(describer, index, 1, &later);
    if (before + after < 5 || before % 2 == after % 2)
        return 0;
    return before % 2 ? earlier : later;
}

// A function may have an alias, but one with more names is a handler for all of them.
static uint32_t name_among(struct ps_describer *describer, const struct ps_references *references,
                           uint32_t start, uint32_t (*name_at)(struct ps_describer *, uint32_t))
{
    size_t count;
    const struct ps_reference *uses = ps_references_to(references, start, &count);
    uint32_t first = 0, others = 0;
    for (size_t i = 0; i < count && count <= MOST_USES; i++) {
        const uint32_t name = name_at(describer, uses[i].place);
        first = first ? first : name;
        others += name && name != first;
    }
    return others <= 1 ? first : 0;
}

bool ps_describe_registered(struct ps_describer *describer, uint32_t start, struct ps_buffer *text)
{
    uint32_t name = name_among(describer, &describer->pointers, start, name_in_table);
    if (!name) {
        name = name_among(describer, &describer->mentions, start, name_in_code);
        // A name that code gives to many functions is an event's, or that of a kind of function.
        size_t uses;
        ps_references_to(&describer->mentions, name, &uses);
        name = uses <= MOST_NAME_USES ? name : 0;
    }
    struct ps_string string;
    if (!ps_peek_string(describer, name, &string))
        return false;
    ps_buffer_format(text, "registered as \"%s\"", string.text);
    return true;
}
