// What a function's strings say of it: its name, its source file, or at least something of its own.
#include "describer.h"

#include "profstream/base/alloc.h"
#include "profstream/base/rank.h"

#include <ctype.h>

enum {
    LONGEST_NAME = 72,
    LONGEST_FILE = 32,
    LONGEST_QUOTE = 44,
    MOST_OTHER_USES = 2, // of a string that still tells something
    LARGEST_NAMED = 400, // in a larger function, a message often names one that was inlined
    NEARBY_BYTES = 40,   // of code, between the arguments of one call
};

// A name that holds only if no string gives another.
struct claim {
    char text[LONGEST_NAME + 1];
    bool is_disputed;
};

struct findings {
    struct claim name, file;
    struct ps_string best;
    size_t best_score;
};

static void claim(struct claim *claim, struct ps_text text)
{
    if (text.length > LONGEST_NAME || (claim->text[0] && !ps_text_is(text, claim->text)))
        claim->is_disputed = true;
    else
        memcpy(claim->text, text.bytes, text.length);
}

static bool ends_in_any(struct ps_text text, const char *const *endings)
{
    while (*endings && !ps_text_ends_nocase(text, *endings))
        endings++;
    return *endings;
}

static bool is_source(struct ps_text text)
{
    return ends_in_any(text, (const char *const[]){".c", ".cc", ".cpp", ".cxx", ".rs", NULL});
}

static bool is_header(struct ps_text text)
{
    return ends_in_any(text, (const char *const[]){".h", ".hh", ".hpp", ".hxx", ".inl", ".tcc", NULL});
}

// These come with the inlined code of the C++ library, or from any allocation.
static bool is_boilerplate(struct ps_text text)
{
    static const char *const marks[] = {"basic_string",
                                        "::_M_",
                                        "std::",
                                        "vector::",
                                        "map::at",
                                        " too long",
                                        "<T>",
                                        "ut of memory",
                                        "bad alloc",
                                        "bad array new",
                                        "invalid string position",
                                        "Unknown exception"};
    for (size_t i = 0; i < PS_COUNT(marks); i++)
        if (ps_text_find(text, marks[i]))
            return true;
    return false;
}

static bool is_name_byte(char byte)
{
    return isalnum(byte) || byte == '_' || byte == ':' || byte == '~';
}

// Tells R_DrawColumn, load_map and DrawSky from Error and SDL_VIDEO.
static bool looks_like_function(struct ps_text name)
{
    bool has_lower = false, has_joint = false;
    for (size_t i = 0; i < name.length; i++) {
        has_joint |= name.bytes[i] == '_' || name.bytes[i] == ':' || (has_lower && isupper(name.bytes[i]));
        has_lower |= islower(name.bytes[i]) != 0;
    }
    return has_lower && has_joint && !isdigit(name.bytes[0]) && !ps_text_ends(name, ":") &&
           !ps_text_starts(name, "m_");
}

// Returns the name in "Name: text", "Name(): text" or "Class::Name text".
static struct ps_text name_in_message(const char *message)
{
    struct ps_text name = {message, 0};
    while (is_name_byte(message[name.length]))
        name.length++;
    name.length -= ps_text_ends(name, ":");
    const struct ps_text rest = ps_text_of(message + name.length);
    // A condition or a signature can start with a class too.
    const bool is_method =
        ps_text_find(name, "::") && !strpbrk(rest.bytes + (ps_text_starts(rest, "() ") ? 2 : 0), "(<>=&|");
    const bool is_marked = ps_text_starts(rest, ": ") || ps_text_starts(rest, "(): ") || is_method;
    return is_marked && looks_like_function(name) ? name : (struct ps_text){0};
}

// Returns the name in an assertion's __func__ or __PRETTY_FUNCTION__, which its condition must not pass for.
static struct ps_text name_in_signature(struct ps_text text)
{
    const char *end = ps_text_find(text, "("), *start = end = end ? end : text.bytes + text.length;
    while (start > text.bytes && is_name_byte(start[-1]))
        start--;
    const struct ps_text name = ps_text_between(start, end), type = ps_text_between(text.bytes, start);
    const bool is_signature = *end && type.length > 2 && isalpha(*text.bytes) && start[-1] == ' ' &&
                              !strpbrk(text.bytes, "=!|%\"+-") && !ps_text_find(type, " &") &&
                              !ps_text_find(type, " <") && !ps_text_find(type, " > ");
    return (is_signature || name.length == text.length) && looks_like_function(name) ? name
                                                                                     : (struct ps_text){0};
}

// "SDL_Init: %s" tells of a call that failed.
static bool is_imported(const struct ps_image *image, struct ps_text name)
{
    for (size_t i = 0; i < image->import_count; i++)
        if (image->imports[i].name && image->imports[i].name[0] == name.bytes[0] &&
            ps_text_is(name, image->imports[i].name))
            return true;
    return false;
}

// Says whether three strings are mentioned around `place`, and one is a source file's name.
static bool is_in_assertion(struct ps_describer *describer, uint32_t place)
{
    const struct ps_references *mentions = &describer->mentions;
    struct ps_string string;
    size_t strings = 0, sources = 0;
    for (size_t i = PS_RANK(mentions->by_place, mentions->count, place, place - NEARBY_BYTES);
         i < mentions->count && mentions->by_place[i].place < place + NEARBY_BYTES; i++) {
        if (ps_peek_string(describer, mentions->by_place[i].target, &string)) {
            strings++;
            sources += is_source(ps_text_of(string.text));
        }
    }
    return sources > 0 && strings >= 3;
}

// Counts the letters in words of three or more, if they are a fair part of the text: other data can look
// like a short string.
static size_t count_letters(struct ps_text text)
{
    size_t count = 0, run = 0;
    for (size_t i = 0; i < text.length; i++) {
        run = isalpha(text.bytes[i]) ? run + 1 : 0;
        count += run == 3 ? 3 : run > 3;
    }
    return count >= 5 && 3 * count >= text.length ? count : 0;
}

static size_t count_other_uses(const struct ps_describer *describer, uint32_t string, uint32_t start,
                               uint32_t end)
{
    size_t count;
    const struct ps_reference *uses = ps_references_to(&describer->mentions, string, &count);
    return count - (PS_RANK(uses, count, place, end) - PS_RANK(uses, count, place, start));
}

static void weigh(struct ps_describer *describer, const struct ps_string *string, uint32_t place,
                  size_t other_uses, struct findings *findings)
{
    const struct ps_text text = ps_text_trim(ps_text_of(string->text)), file = ps_text_basename(text);
    if (is_source(text) && file.length <= LONGEST_FILE && !ps_text_find(file, " ")) {
        claim(&findings->file, file);
        return;
    }
    struct ps_text name = name_in_message(string->text);
    if (name.length == 0 && name_in_signature(text).length > 0 && is_in_assertion(describer, place))
        name = name_in_signature(text);
    if (other_uses > MOST_OTHER_USES || is_header(text) || is_boilerplate(name.length ? name : text))
        return;
    // A name that other code uses too is that of an inlined function.
    if (name.length > 0 && other_uses == 0 && !is_imported(describer->image, name))
        claim(&findings->name, name);
    const size_t letters = count_letters(text);
    const size_t score = PS_MIN(letters, 24) * (name.length ? 12 : 8) / (1 + 3 * other_uses);
    if (score > findings->best_score) {
        findings->best_score = score;
        findings->best = *string;
    }
}

static void add_quote(struct ps_buffer *out, const struct ps_string *string)
{
    struct ps_text text = ps_text_trim(ps_text_of(string->text));
    const bool is_long = text.length > LONGEST_QUOTE;
    if (is_long) {
        text.length = LONGEST_QUOTE - 3;
        const char *space = ps_text_last_byte(text, ' ');
        if (space && space - text.bytes > LONGEST_QUOTE / 2)
            text = ps_text_between(text.bytes, space);
    }
    ps_buffer_format(out, "says \"%.*s%s\"", (int)text.length, text.bytes, is_long ? "..." : "");
}

enum ps_clue ps_describe_strings(struct ps_describer *describer, uint32_t start, uint32_t end,
                                 struct ps_buffer *text)
{
    struct findings findings = {0};
    struct ps_instruction instruction;
    struct ps_string string;
    for (uint32_t at = start; at < end && ps_peek_instruction(describer, at, &instruction);
         at += instruction.length) {
        // Some compilers keep strings among the code, where only a sentence is sure to be one.
        const uint32_t target = ps_address_taken(describer, &instruction);
        if (ps_peek_string(describer, target, &string) &&
            (!ps_is_code(describer, target) || (string.length > 12 && strchr(string.text, ' '))))
            weigh(describer, &string, at, count_other_uses(describer, target, start, end), &findings);
    }
    if (findings.name.text[0] && !findings.name.is_disputed && end - start <= LARGEST_NAMED) {
        ps_buffer_format(text, "names itself %s", findings.name.text);
        return PS_CLUE_NAME;
    }
    const bool has_file = findings.file.text[0] && !findings.file.is_disputed;
    if (has_file)
        ps_buffer_format(text, "in %s%s", findings.file.text, findings.best_score ? ", " : "");
    if (findings.best_score)
        add_quote(text, &findings.best);
    if (has_file)
        return PS_CLUE_FILE;
    return findings.best_score ? PS_CLUE_TEXT : PS_CLUE_NONE;
}
