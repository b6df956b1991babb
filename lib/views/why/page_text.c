// Keeping folders and user names out of the page. A path may be anywhere: in a file's name, in a string that
// describes a function, or in the name of a script's function.
#include "../frames/markup.h"
#include "page.h"

#include "profstream/base/alloc.h"

enum { MOST_USERS = 64 };

static bool is_one_of(char byte, const char *set)
{
    return byte && strchr(set, byte);
}

static bool is_letter(char byte)
{
    return ps_ascii_lower(byte) >= 'a' && ps_ascii_lower(byte) <= 'z';
}

void ps_page_learn_users(struct ps_page *page, struct ps_text text)
{
    struct ps_buffer lower = {0};
    ps_buffer_add_lower(&lower, text);
    for (size_t i = 0; i < lower.length; i++)
        if (lower.bytes[i] == '\\' || lower.bytes[i] == '"')
            lower.bytes[i] = '/';
    struct ps_text rest = ps_buffer_text(&lower), parent = {0};
    for (struct ps_text part; ps_text_split(&rest, '/', &part); parent = part.length ? part : parent)
        if ((ps_text_is(parent, "home") || ps_text_is(parent, "users") || ps_text_is(parent, "media")) &&
            part.length > 0 && ps_map_count(page->users) < MOST_USERS &&
            (!ps_text_is(parent, "media") || ps_text_starts(text, "/media/") ||
             ps_text_starts(text, "/run/")))
            ps_map_at(page->users, part);
    ps_buffer_free(&lower);
}

// Returns the length of the user's name that stands as a word at `at`, or 0.
static size_t user_at(const struct ps_page *page, struct ps_text text, size_t at)
{
    if (at > 0 && is_letter(text.bytes[at - 1]))
        return 0;
    for (uint32_t id = 0; id < ps_map_count(page->users); id++) {
        const struct ps_text user = ps_map_key(page->users, id);
        const size_t end = at + user.length;
        if (end <= text.length &&
            ps_text_equal_nocase((struct ps_text){text.bytes + at, user.length}, user) &&
            (end == text.length || !is_letter(text.bytes[end])))
            return user.length;
    }
    return 0;
}

static void add_without_users(const struct ps_page *page, struct ps_text text, struct ps_buffer *out)
{
    for (size_t at = 0; at < text.length;) {
        const size_t length = user_at(page, text, at);
        ps_buffer_add(out, length ? ps_text_of("USER") : (struct ps_text){text.bytes + at, 1});
        at += PS_MAX(length, 1);
    }
}

// A folder's name may have spaces, so a path runs to the last separator before the end of its name or string.
static void add_without_folders(const struct ps_page *page, struct ps_text name, struct ps_buffer *out)
{
    const char *end = name.bytes + name.length, *start = name.bytes, *last = NULL;
    size_t separators = 0;
    for (const char *at = name.bytes; at < end; at++) {
        const bool is_windows = separators > 0 || (at > name.bytes && at[-1] == ':') ||
                                ps_text_starts(ps_text_between(at + 1, end), "users\\");
        if (*at == '/' || (*at == '\\' && is_windows)) {
            separators += at == start && at + 1 < end && at[1] != ' ' ? 2 : 1;
            last = at;
        } else if (separators == 0 && is_one_of(*at, " '([=")) {
            start = at + 1;
        }
    }
    // One separator inside a word is more often a division or a unit than a path.
    if (separators > 1) {
        ps_buffer_add(out, ps_text_between(name.bytes, start));
        ps_buffer_add_string(out, ".../");
        const struct ps_text folders = ps_text_between(start, last);
        name = ps_text_between(last + 1, end);
        if (ps_text_ends(folders, "/home") || ps_text_ends_nocase(folders, "users")) {
            ps_buffer_add_string(out, "USER");
            while (name.length > 0 && !is_one_of(name.bytes[0], "\")"))
                name = ps_text_between(name.bytes + 1, end);
        }
    }
    if (separators > 0)
        add_without_users(page, name, out);
    else
        ps_buffer_add(out, name);
}

void ps_page_add_text(const struct ps_page *page, struct ps_text text, size_t most)
{
    struct ps_buffer clean = {0};
    size_t start = 0;
    for (size_t at = 0; at < text.length; at++) {
        const struct ps_text rest = {text.bytes + at, text.length - at};
        if (rest.length == 1 || rest.bytes[0] == '"' || ps_text_starts(rest, " > ")) {
            add_without_folders(page, (struct ps_text){text.bytes + start, at + 1 - start}, &clean);
            start = at + 1;
        }
    }
    ps_svg_add_text(page->out, ps_buffer_text(&clean), most);
    ps_buffer_free(&clean);
}

void ps_page_add_anonymous(const struct ps_page *page, struct ps_text text)
{
    struct ps_buffer clean = {0};
    add_without_users(page, text, &clean);
    ps_page_add_text(page, ps_buffer_text(&clean), PS_PAGE_NAME);
    ps_buffer_free(&clean);
}
