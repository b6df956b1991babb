// The class and the slot of a virtual function, from MSVC's type information or the Itanium ABI's.
#include "describer.h"

#include "profstream/base/alloc.h"
#include "profstream/base/rank.h"
#include "profstream/symbols/demangle.h"

#include <ctype.h>

enum { MOST_SLOTS = 2048, MOST_TABLES = 4096, MOST_BASES = 256, LONGEST_CLASS = 64 };

// A function's place in a virtual table.
struct method {
    uint32_t type;      // a type descriptor of MSVC's, or a type_info
    uint32_t hierarchy; // MSVC's list of its bases, or 0
    uint32_t slot;
    bool is_primary; // the table is that of the whole object, and not of a further base
};

static uint32_t u32_at(struct ps_describer *describer, uint32_t rva)
{
    struct ps_cursor cursor = ps_peek(describer, rva);
    return ps_cursor_u32(&cursor);
}

// MSVC's records point to each other by address in 32-bit code, and by RVA in 64-bit code.
static uint32_t msvc_link(struct ps_describer *describer, uint32_t rva)
{
    const uint32_t link = u32_at(describer, rva);
    return describer->word == 8 ? link : ps_rva_of(describer, link);
}

static bool read_msvc_name(struct ps_describer *describer, uint32_t type, struct ps_string *name)
{
    return ps_peek_string(describer, type + 2 * describer->word, name) && name->length > 4 &&
           strncmp(name->text, ".?A", 3) == 0;
}

// A complete object locator holds a signature, two offsets, the type and the hierarchy.
static bool read_locator(struct ps_describer *describer, uint32_t locator, struct method *method)
{
    struct ps_string name;
    method->is_primary = u32_at(describer, locator + 4) == 0;
    method->type = msvc_link(describer, locator + 12);
    method->hierarchy = msvc_link(describer, locator + 16);
    return describer->image->format == PS_IMAGE_PE && u32_at(describer, locator) == (describer->word == 8) &&
           method->hierarchy && read_msvc_name(describer, method->type, &name);
}

static bool read_itanium_name(struct ps_describer *describer, uint32_t type, struct ps_string *name)
{
    return type && ps_peek_string(describer, ps_pointer_at(describer, type + describer->word), name) &&
           (isdigit(name->text[0]) || strchr("NSZ*", name->text[0]));
}

// Before the pointer to the type_info comes the distance to the top of the object, which is never positive.
static bool read_type_info(struct ps_describer *describer, const struct ps_reference *pointer,
                           struct method *method)
{
    struct ps_string name;
    const uint32_t before = pointer->place - describer->word;
    const int32_t to_top = (int32_t)u32_at(describer, before);
    *method = (struct method){.type = pointer->target, .slot = method->slot, .is_primary = to_top == 0};
    return to_top <= 0 && !ps_pointer_at(describer, before) &&
           read_itanium_name(describer, method->type, &name);
}

// Walks back from the pointer at `place` to the type information that comes before every virtual table.
static bool read_method(struct ps_describer *describer, uint32_t place, struct method *method)
{
    const uint32_t word = describer->word;
    const struct ps_reference *first = describer->pointers.by_place;
    const struct ps_reference *at = first + PS_RANK(first, describer->pointers.count, place, place) - 1;
    bool has_gap = false, may_be_abstract = false;
    for (; at > first && place - at->place < MOST_SLOTS * word; at--) {
        const bool is_foreign = at[-1].target == PS_OTHER_MODULE;
        const bool is_slot = is_foreign || ps_is_code(describer, at[-1].target);
        const uint32_t distance = at->place - at[-1].place;
        // GCC leaves an abstract class's two destructors null. A table without a type starts the same way.
        if (distance != word && (distance != 3 * word || has_gap || u32_at(describer, at->place - word)))
            return false;
        // A table is referred to by its start, so this is another that only lies behind a virtual one.
        if ((is_slot || distance != word) && ps_is_referred_to(describer, at->place))
            return false;
        has_gap |= distance != word;
        may_be_abstract |= is_foreign || (distance != word && !is_slot) ||
                           ps_pointer_at(describer, place + word) == PS_OTHER_MODULE;
        if (!is_slot) {
            method->slot = (place - at[-1].place) / word - 1;
            return (!has_gap && read_locator(describer, at[-1].target, method)) ||
                   ((!has_gap || may_be_abstract) && read_type_info(describer, at - 1, method));
        }
    }
    return false;
}

bool ps_is_in_virtual_table(struct ps_describer *describer, uint32_t place)
{
    return read_method(describer, place, &(struct method){0});
}

static bool msvc_derives(struct ps_describer *describer, uint32_t hierarchy, uint32_t base)
{
    const uint32_t count = u32_at(describer, hierarchy + 8), list = msvc_link(describer, hierarchy + 12);
    for (uint32_t i = 0; i < PS_MIN(count, MOST_BASES); i++)
        if (msvc_link(describer, msvc_link(describer, list + 4 * i)) == base)
            return true;
    return false;
}

// After its name, a type_info has nothing, or one base, or flags, a count and each base with its offset.
static bool itanium_derives(struct ps_describer *describer, uint32_t type, uint32_t base)
{
    const uint32_t word = describer->word;
    uint32_t types[MOST_BASES] = {type}, count = 1;
    for (uint32_t next = 0; next < count; next++) {
        struct ps_string name;
        if (types[next] == base)
            return true;
        if (!read_itanium_name(describer, types[next], &name))
            continue;
        const uint32_t rest = types[next] + 2 * word;
        const bool is_single = ps_pointer_at(describer, rest) != 0;
        const uint32_t listed = u32_at(describer, rest) < 4 ? u32_at(describer, rest + 4) : 0;
        for (uint32_t i = 0; i < (is_single ? 1 : listed) && count < MOST_BASES; i++)
            types[count++] = ps_pointer_at(describer, is_single ? rest : rest + 8 + 2 * word * i);
    }
    return false;
}

static bool derives(struct ps_describer *describer, const struct method *method, const struct method *base)
{
    return method->hierarchy ? msvc_derives(describer, method->hierarchy, base->type)
                             : itanium_derives(describer, method->type, base->type);
}

// Finds the class that all others with this code inherit it from. There is none where the linker has folded
// functions of equal code into one.
static bool find_origin(struct ps_describer *describer, const struct method *methods, size_t count,
                        struct method *origin)
{
    *origin = methods[0];
    for (size_t i = 1; i < count; i++)
        if (methods[i].type == origin->type ? methods[i].is_primary : derives(describer, origin, &methods[i]))
            *origin = methods[i];
    for (size_t i = 0; i < count; i++) {
        const bool is_in_same_table = methods[i].is_primary && origin->is_primary;
        if (!derives(describer, &methods[i], origin) || (is_in_same_table && methods[i].slot != origin->slot))
            return false;
    }
    return true;
}

// `.?AVTile@terrain@@` lists the scopes from the inside out. A template's arguments hide those around it.
static void add_msvc_class(struct ps_buffer *out, const struct ps_string *name)
{
    struct ps_text rest = ps_text_of(name->text + 4), parts[8];
    size_t count = 0;
    bool is_template = false;
    while (!is_template && count < PS_COUNT(parts) && ps_text_split(&rest, '@', &parts[count])) {
        is_template = ps_text_skip(&parts[count], "?$");
        if (parts[count].length == 0 || parts[count].bytes[0] == '?' || isdigit(parts[count].bytes[0]))
            break;
        count++;
    }
    for (; count > 0; is_template = false) {
        ps_buffer_add(out, parts[--count]);
        ps_buffer_format(out, "%s%s", is_template ? "<...>" : "", count ? "::" : "");
    }
}

// A long name loses its templates' arguments.
static void add_shortened(struct ps_buffer *out, struct ps_text name)
{
    const bool is_long = name.length > LONGEST_CLASS;
    for (int depth = 0; name.length > 0; name.bytes++, name.length--) {
        if (ps_text_skip(&name, "(anonymous namespace)::") && name.length == 0)
            break;
        depth -= is_long && *name.bytes == '>';
        if (depth == 0)
            ps_buffer_add_byte(out, *name.bytes);
        if (is_long && *name.bytes == '<' && depth++ == 0)
            ps_buffer_add_string(out, "...");
    }
}

static void add_itanium_class(struct ps_buffer *out, const struct ps_string *name)
{
    // GCC marks the name of a type that is local to its file with a star.
    struct ps_function symbol = {.name = ps_format("_ZTS%s", name->text + (name->text[0] == '*'))};
    ps_function_demangle(&symbol);
    struct ps_text readable = ps_text_of(symbol.name);
    if (ps_text_skip(&readable, "typeinfo name for "))
        add_shortened(out, readable);
    free(symbol.name);
    free(symbol.symbol);
}

static bool add_method(struct ps_describer *describer, const struct method *method, struct ps_buffer *text)
{
    struct ps_string name;
    struct ps_buffer class = {0};
    if (method->hierarchy && read_msvc_name(describer, method->type, &name))
        add_msvc_class(&class, &name);
    else if (read_itanium_name(describer, method->type, &name))
        add_itanium_class(&class, &name);
    const bool has_class = class.length > 0;
    const size_t cut = class.length > LONGEST_CLASS ? class.length - LONGEST_CLASS : 0;
    if (has_class)
        ps_buffer_format(text, "method %u of %s%s", method->slot, cut ? "..." : "",
                         ps_buffer_string(&class) + cut);
    ps_buffer_free(&class);
    return has_class;
}

bool ps_describe_method(struct ps_describer *describer, uint32_t start, struct ps_buffer *text)
{
    size_t use_count, count = 0;
    const struct ps_reference *uses = ps_references_to(&describer->pointers, start, &use_count);
    if (use_count == 0 || use_count > MOST_TABLES)
        return false;
    struct method *methods = ps_alloc(use_count, sizeof *methods), origin;
    for (size_t i = 0; i < use_count; i++)
        count += read_method(describer, uses[i].place, &methods[count]);
    const bool is_found = count > 0 && find_origin(describer, methods, count, &origin);
    free(methods);
    return is_found && add_method(describer, &origin, text);
}
