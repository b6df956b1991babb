// Shortening a name in the middle.
//
// Most of a long C++ name is template arguments and parameters, which say least about it. So those go first,
// the most deeply nested before the rest. Then a module loses its version and ending, and then goes
// altogether. Only if that is not enough is the middle cut out:
//
//     Pool<std::pair<int, Mesh>>::take(Key const&) (0x401000)
//     Pool<std::pair<...>>::take(Key const&) (0x401000)
//     Pool<...>::take(...) (0x401000)
//     Pool<...>::take (0x401000)
//     Poo...:take (0x401000)
#include "profstream/table/shorten.h"

#include "profstream/base/alloc.h"
#include "profstream/base/digits.h"
#include "profstream/base/unicode.h"
#include "profstream/stream/label.h"

#define DOTS "..."

enum {
    DOTS_COLUMNS = 3,
    DEEPEST_KEPT = 3,
    LEAST_NAME_COLUMNS = 8,
    LONGEST_ADDRESS = 20,
    LEAST_DESCRIPTION_COLUMNS = 16
};

// Removes the first character from `*text`, and returns its columns.
static size_t take_character(struct ps_text *text)
{
    // Most names are ASCII, and are measured many times over.
    if ((uint8_t)text->bytes[0] >= 0x80)
        return ps_character_columns(ps_take_character(text).code);
    *text = (struct ps_text){text->bytes + 1, text->length - 1};
    return 1;
}

size_t ps_text_columns(struct ps_text text)
{
    size_t columns = 0;
    while (text.length > 0)
        columns += take_character(&text);
    return columns;
}

// Returns the length of what starts at `at` and only looks like a bracket, as in `operator<<` or around
// an address, or 0.
static size_t false_bracket_length(struct ps_text name, size_t at)
{
    struct ps_text rest = {name.bytes + at, name.length - at};
    if (ps_text_skip(&rest, "operator")) {
        // In `operator==<char>`, the last `<` opens the template's arguments.
        const char *first = rest.bytes;
        for (; rest.length > 1 && strchr("<>=-", rest.bytes[0]); take_character(&rest))
            if (rest.bytes > first && rest.bytes[0] == '<' && !strchr("<=( ", rest.bytes[1]))
                break;
    } else if (ps_text_skip(&rest, "(0x")) {
        while (rest.length > 0 && !ps_text_skip(&rest, ")"))
            take_character(&rest);
    } else if (!ps_text_skip(&rest, "->")) {
        ps_text_skip(&rest, "()");
    }
    return name.length - at - rest.length;
}

// Adds `name` with dots for what lies inside more than `kept` brackets. Fails if the brackets do not match.
static bool add_collapsed(struct ps_buffer *out, struct ps_text name, size_t kept)
{
    size_t depth = 0;
    for (size_t at = 0; at < name.length;) {
        const size_t plain = false_bracket_length(name, at), length = PS_MAX(plain, 1);
        const bool opens = !plain && (name.bytes[at] == '<' || name.bytes[at] == '(');
        const bool closes = !plain && (name.bytes[at] == '>' || name.bytes[at] == ')');
        if (closes && depth == 0)
            return false;
        depth -= closes;
        if (depth <= kept)
            ps_buffer_add(out, (struct ps_text){name.bytes + at, length});
        if (opens && depth == kept)
            ps_buffer_add_string(out, DOTS);
        depth += opens;
        at += length;
    }
    return depth == 0;
}

// Returns the address, such as `FUN_004a31c0` or `0x4a31c0`, that a cut before `at` would split; or nothing,
// at `at`.
static struct ps_text address_around(struct ps_text name, const char *at)
{
    const char *end = name.bytes + name.length;
    for (const char *start = at - PS_MIN(at - name.bytes, LONGEST_ADDRESS); start < at; start++) {
        struct ps_text rest = ps_text_between(start, end);
        if (!ps_text_skip(&rest, "FUN_") && !ps_text_skip(&rest, "0x"))
            continue;
        const char *after = rest.bytes;
        while (after < end && ps_hex_digit(*after) >= 0)
            after++;
        if (after > rest.bytes && after > at)
            return ps_text_between(start, after);
    }
    return ps_text_between(at, at);
}

// The end of a name gets the larger part, and all of the room if a method's own name or an address needs it.
// An address is kept whole or left out whole.
static void add_cut(struct ps_buffer *out, struct ps_text name, size_t columns)
{
    size_t left = ps_text_columns(name);
    if (left <= columns) {
        ps_buffer_add(out, name);
        return;
    }
    const size_t dots = PS_MIN(columns, DOTS_COLUMNS), room = columns - dots;
    const char *scope = ps_text_find_last(name, "::");
    const size_t method =
        scope ? ps_text_columns(ps_text_between(scope + strlen("::"), name.bytes + name.length)) : 0;
    const char *end = name.bytes + name.length, *last = end - 1 - ps_text_ends(name, ")");
    const struct ps_text address = address_around(name, PS_MAX(last, name.bytes));
    const size_t tail = address.length ? (size_t)(end - address.bytes) : method;
    const size_t head_room = PS_MIN(room * 2 / 5, room - PS_MIN(room, tail));
    struct ps_text rest = name;
    size_t head = 0;
    for (struct ps_text next = rest;; rest = next) {
        const size_t more = take_character(&next);
        if (head + more > head_room)
            break;
        head += more;
    }
    struct ps_text start = ps_text_between(name.bytes, address_around(name, rest.bytes).bytes);
    while (ps_text_ends(start, "."))
        start.length--;
    ps_buffer_add(out, start);
    ps_buffer_add(out, (struct ps_text){DOTS, dots});
    for (left -= head; left > room - head;)
        left -= take_character(&rest);
    const struct ps_text split = address_around(name, rest.bytes);
    rest = ps_text_between(split.bytes + split.length, end);
    while (ps_text_skip(&rest, ".") || ps_text_skip(&rest, ">"))
        continue;
    ps_buffer_add(out, rest);
}

// Adds `name` with only the first word of its module: `libSDL2!Draw` for `libSDL2-2.0.so.0!Draw`.
static void add_with_short_module(struct ps_buffer *out, struct ps_text name)
{
    const struct ps_label parts = ps_label_parse(name);
    if (parts.module.length > 0 && parts.name.length > 0) {
        const char *end = parts.module.bytes + parts.module.length, *cut = parts.module.bytes + 1;
        while (cut < end && *cut != '.' && *cut != '-')
            cut++;
        ps_buffer_add(out, ps_text_between(name.bytes, cut));
        name = ps_text_between(end, name.bytes + name.length);
    }
    ps_buffer_add(out, name);
}

// An unnamed function keeps its module, without which it would pass for one of the exe's.
static struct ps_text without_module(struct ps_text name)
{
    const struct ps_label parts = ps_label_parse(name);
    if (parts.outside || parts.module.length == 0 || ps_label_is_unnamed(&parts))
        return name;
    return ps_text_between(parts.name.bytes, name.bytes + name.length);
}

static void add_name(struct ps_buffer *out, struct ps_text name, size_t columns)
{
    struct ps_buffer collapsed = {0};
    struct ps_text best = name;
    for (size_t kept = DEEPEST_KEPT + 1; kept-- > 0 && ps_text_columns(best) > columns;) {
        collapsed.length = 0;
        const bool helps = add_collapsed(&collapsed, name, kept) && collapsed.length < name.length;
        best = helps ? ps_buffer_text(&collapsed) : name;
    }
    struct ps_buffer shorter = {0};
    if (ps_text_columns(best) > columns) {
        add_with_short_module(&shorter, best);
        best = ps_buffer_text(&shorter);
    }
    if (ps_text_columns(best) > columns && ps_text_ends(best, ") const"))
        best.length -= strlen(" const");
    if (ps_text_columns(best) > columns && ps_text_ends(best, "(" DOTS ")"))
        best.length -= strlen("(" DOTS ")");
    if (ps_text_columns(best) > columns)
        best = without_module(best);
    add_cut(out, best, columns);
    ps_buffer_free(&shorter);
    ps_buffer_free(&collapsed);
}

// Returns what follows the name in a label: its address and its translation.
static struct ps_text suffix_of(struct ps_text label)
{
    const struct ps_label parts = ps_label_parse(label);
    const char *end = label.bytes + label.length;
    return ps_text_between(parts.has_start ? parts.name.bytes + parts.name.length : end, end);
}

void ps_shorten(struct ps_buffer *out, struct ps_text label, size_t columns)
{
    if (label.length <= columns) {
        ps_buffer_add_printable(out, label);
        return;
    }
    struct ps_buffer clean = {0};
    ps_buffer_add_printable(&clean, label);
    const struct ps_text text = ps_buffer_text(&clean);
    struct ps_text suffix = suffix_of(text);
    const struct ps_text name = {text.bytes, text.length - suffix.length};
    if (ps_text_columns(suffix) + LEAST_NAME_COLUMNS > columns && ps_text_columns(text) > columns)
        suffix.length = 0;
    add_name(out, name, columns - ps_text_columns(suffix));
    ps_buffer_add(out, suffix);
    ps_buffer_free(&clean);
}

// Adds the start of a quotation that is too long. `columns` leaves room for some of it.
static void add_quotation(struct ps_buffer *out, struct ps_text text, size_t columns)
{
    struct ps_text rest = text;
    for (size_t used = strlen(DOTS "\""); used + 1 < columns;)
        used += take_character(&rest);
    ps_buffer_add_printable(out, ps_text_between(text.bytes, address_around(text, rest.bytes).bytes));
    ps_buffer_add_string(out, DOTS "\"");
}

// A description is one or more clauses, each with some words and then a name or a quotation. The later
// clauses go first, and then the words.
static void add_description(struct ps_buffer *out, struct ps_text text, size_t columns)
{
    size_t words = 0, at = 0;
    for (; at < text.length && !strchr("\"<(,", text.bytes[at]); at++)
        words = text.bytes[at] == ' ' ? at + 1 : words;
    if (ps_text_columns(text) > columns && at < text.length && text.bytes[at] == ',')
        text.length = at;
    const bool is_quotation = at < text.length && text.bytes[at] == '"';
    if (ps_text_columns(text) > columns && words > (is_quotation ? strlen("says ") : 0)) {
        text = (struct ps_text){text.bytes + words, text.length - words};
        ps_buffer_add_string(out, DOTS);
        columns -= DOTS_COLUMNS;
    }
    if (ps_text_columns(text) > columns && is_quotation)
        add_quotation(out, text, columns);
    else
        ps_shorten(out, text, columns);
}

void ps_shorten_described(struct ps_buffer *out, struct ps_text label, struct ps_text description,
                          size_t columns)
{
    struct ps_buffer name = {0};
    const size_t wanted = ps_text_columns(description), brackets = strlen(" ()");
    if (description.length > 0 && ps_text_columns(label) + brackets + wanted > columns)
        add_with_short_module(&name, label);
    else
        ps_buffer_add(&name, label);
    const size_t taken = ps_text_columns(ps_buffer_text(&name)) + brackets;
    if (description.length == 0 || taken + PS_MIN(wanted, LEAST_DESCRIPTION_COLUMNS) > columns) {
        ps_shorten(out, label, columns);
    } else {
        ps_buffer_add_printable(out, ps_buffer_text(&name));
        ps_buffer_add_string(out, " (");
        add_description(out, description, columns - taken);
        ps_buffer_add_byte(out, ')');
    }
    ps_buffer_free(&name);
}
