// Comparing a typed name with a demangled C++ one.
#include "profstream/base/name_match.h"

#include "profstream/base/alloc.h"

// Returns `text` without the bracketed group that ends it, if one does.
static struct ps_text without_group(struct ps_text text, char open, char close)
{
    if (text.length == 0 || text.bytes[text.length - 1] != close)
        return text;
    for (size_t at = text.length, depth = 0; at-- > 0;) {
        depth += text.bytes[at] == close;
        if (text.bytes[at] == open && --depth == 0)
            return (struct ps_text){text.bytes, at};
    }
    return text;
}

static enum ps_name_match likeness_of_end(struct ps_text name, struct ps_text typed, bool may_have_type)
{
    if (name.length < typed.length)
        return PS_UNLIKE;
    const struct ps_text before = {name.bytes, name.length - typed.length};
    if (!ps_text_equal((struct ps_text){name.bytes + before.length, typed.length}, typed))
        return PS_UNLIKE;
    if (before.length == 0)
        return PS_LIKE_BARE;
    if (may_have_type && strchr(" *&", before.bytes[before.length - 1]))
        return PS_LIKE_UNTYPED;
    return ps_text_ends(before, "::") ? PS_LIKE_IN_PART : PS_UNLIKE;
}

enum ps_name_match ps_name_match(struct ps_text name, struct ps_text typed)
{
    if (name.length == 0 || typed.length == 0)
        return PS_UNLIKE;
    if (ps_text_equal(name, typed))
        return PS_LIKE_EXACTLY;
    const char *close = ps_text_last_byte(name, ')');
    const bool has_parameters =
        close && !ps_text_find(ps_text_between(close, name.bytes + name.length), "::");
    const struct ps_text call = has_parameters ? ps_text_between(name.bytes, close + 1) : name;
    const struct ps_text head = without_group(call, '(', ')');
    const struct ps_text untagged = ps_text_find(head, "[abi:") ? without_group(head, '[', ']') : head;
    const struct ps_text forms[] = {name, call, head, untagged};
    enum ps_name_match best = PS_UNLIKE;
    for (size_t i = 0; i < PS_COUNT(forms); i++) {
        const enum ps_name_match likeness = likeness_of_end(forms[i], typed, has_parameters);
        best = PS_MAX(best, likeness);
    }
    if (best != PS_UNLIKE)
        return ps_text_find(name, " [clone ") ? PS_LIKE_IN_PART : best;
    return likeness_of_end(without_group(untagged, '<', '>'), typed, has_parameters) ? PS_LIKE_IN_PART
                                                                                     : PS_UNLIKE;
}

bool ps_name_is_near(struct ps_text name, struct ps_text typed)
{
    const char *open = ps_text_find(typed, "(");
    if (open && open > typed.bytes)
        typed = ps_text_trim(ps_text_between(typed.bytes, open));
    for (size_t at = 0; typed.length > 0 && at + typed.length <= name.length; at++)
        if (ps_text_equal_nocase((struct ps_text){name.bytes + at, typed.length}, typed))
            return true;
    return false;
}
