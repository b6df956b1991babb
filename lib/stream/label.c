// Making labels and taking them apart.
#include "profstream/stream/label.h"

#include <inttypes.h>

static void add_name(struct ps_buffer *buffer, struct ps_text name)
{
    const size_t start = buffer->length;
    ps_buffer_add_printable(buffer, name);
    for (size_t i = start; i < buffer->length; i++)
        if (buffer->bytes[i] == ';')
            buffer->bytes[i] = ':';
}

static void format_outside(const struct ps_label *label, struct ps_buffer *buffer)
{
    if (label->module.length == 0) {
        ps_buffer_add_string(buffer, PS_LABEL_OUTSIDE);
        return;
    }
    ps_buffer_add_byte(buffer, '[');
    add_name(buffer, label->module);
    if (label->name.length > 0) {
        ps_buffer_add_byte(buffer, '!');
        add_name(buffer, label->name);
    }
    ps_buffer_add_byte(buffer, ']');
}

static void format_function(const struct ps_label *label, struct ps_buffer *buffer)
{
    if (label->module.length > 0) {
        add_name(buffer, label->module);
        ps_buffer_add_byte(buffer, '!');
    }
    add_name(buffer, label->name);
    if (label->name.length == 0)
        ps_buffer_format(buffer, "FUN_%08" PRIx64, label->start);
    else if (!ps_text_starts(label->name, "FUN_"))
        ps_buffer_format(buffer, " (0x%" PRIx64 ")", label->start);
    if (label->also_id.length == 0)
        return;
    ps_buffer_add_string(buffer, " [");
    add_name(buffer, label->also_id);
    if (label->has_also_start)
        ps_buffer_format(buffer, " 0x%08" PRIx64 "]", label->also_start);
    else
        ps_buffer_add_string(buffer, " -]");
}

void ps_label_format(const struct ps_label *label, struct ps_buffer *buffer)
{
    if (label->outside)
        format_outside(label, buffer);
    else
        format_function(label, buffer);
}

// If `*text` ends in `open`, something and the byte `close`, cuts that off and sets `*inside`.
static bool cut_suffix(struct ps_text *text, const char *open, const char *close, struct ps_text *inside)
{
    const char *start = ps_text_ends(*text, close) ? ps_text_find_last(*text, open) : NULL;
    if (!start)
        return false;
    *inside = ps_text_between(start + strlen(open), text->bytes + text->length - 1);
    *text = ps_text_between(text->bytes, start);
    return true;
}

static void parse_translation(struct ps_text *text, struct ps_label *label)
{
    struct ps_text rest = *text, inside;
    const char *space = cut_suffix(&rest, " [", "]", &inside) ? ps_text_find_last(inside, " ") : NULL;
    if (!space)
        return;
    const struct ps_text start = ps_text_between(space + 1, inside.bytes + inside.length);
    label->has_also_start = ps_text_starts(start, "0x") && ps_text_hex(start, &label->also_start);
    if (label->has_also_start || ps_text_is(start, "-")) {
        label->also_id = ps_text_between(inside.bytes, space);
        *text = rest;
    }
}

// C++ has a `!` in an operator's name, and in an expression within a template's arguments or a decltype.
static bool can_be_module(struct ps_text text)
{
    int open_parentheses = 0;
    for (size_t i = 0; i < text.length; i++) {
        if (text.bytes[i] == '<' || text.bytes[i] == ':' || text.bytes[i] == '`')
            return false;
        open_parentheses += (text.bytes[i] == '(') - (text.bytes[i] == ')');
    }
    return open_parentheses == 0 && !ps_text_ends(text, "operator") && !ps_text_ends(text, "operator ");
}

static void parse_module(struct ps_label *label)
{
    const char *mark = ps_text_find(label->name, "!");
    if (!mark)
        return;
    const char *end = label->name.bytes + label->name.length;
    // A program's own name may end in one, as `go!.exe` does.
    if (ps_text_starts(ps_text_between(mark, end), "!.exe") ||
        ps_text_starts(ps_text_between(mark, end), "!.dll"))
        mark = ps_text_find(ps_text_between(mark + 1, end), "!");
    if (!mark || !can_be_module(ps_text_between(label->name.bytes, mark)))
        return;
    label->module = ps_text_between(label->name.bytes, mark);
    label->name = ps_text_between(mark + 1, end);
}

static struct ps_label parse_outside(struct ps_text text)
{
    struct ps_label label = {.outside = true};
    if (ps_text_is(text, PS_LABEL_OUTSIDE))
        return label;
    label.name = (struct ps_text){text.bytes + 1, text.length - 2};
    parse_module(&label);
    return label.module.bytes ? label : (struct ps_label){.outside = true, .module = label.name};
}

struct ps_label ps_label_parse(struct ps_text text)
{
    struct ps_label label = {.name = text};
    parse_translation(&label.name, &label);
    struct ps_text rest = label.name, digits;
    label.has_start = cut_suffix(&rest, " (0x", ")", &digits) && ps_text_hex(digits, &label.start);
    if (label.has_start)
        label.name = rest;
    else if (ps_text_starts(text, "[") && ps_text_ends(text, "]"))
        return parse_outside(text);
    parse_module(&label);
    digits = label.name;
    if (!label.has_start && ps_text_skip(&digits, "FUN_"))
        label.has_start = digits.length >= 8 && ps_text_hex(digits, &label.start);
    return label;
}

struct ps_text ps_stack_pop(struct ps_text *stack)
{
    const struct ps_text whole = *stack;
    const char *separator = ps_text_last_byte(whole, ';');
    *stack = separator ? ps_text_between(whole.bytes, separator) : (struct ps_text){0};
    return separator ? ps_text_between(separator + 1, whole.bytes + whole.length) : whole;
}
