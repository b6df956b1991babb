// Comparing and cutting borrowed text.
#define _GNU_SOURCE // memmem and memrchr, where there are such
#include "profstream/base/text.h"

#include "profstream/base/alloc.h"
#include "profstream/base/digits.h"

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

static void drop(struct ps_text *text, size_t count)
{
    text->bytes += count;
    text->length -= count;
}

int ps_text_compare(struct ps_text a, struct ps_text b)
{
    const size_t shared = PS_MIN(a.length, b.length);
    const int order = shared ? memcmp(a.bytes, b.bytes, shared) : 0;
    return order ? order : PS_COMPARE(a.length, b.length);
}

bool ps_text_equal_nocase(struct ps_text a, struct ps_text b)
{
    if (a.length != b.length)
        return false;
    for (size_t i = 0; i < a.length; i++)
        if (ps_ascii_lower(a.bytes[i]) != ps_ascii_lower(b.bytes[i]))
            return false;
    return true;
}

bool ps_text_is_nocase(struct ps_text text, const char *string)
{
    return ps_text_equal_nocase(text, ps_text_of(string));
}

bool ps_text_ends_nocase(struct ps_text text, const char *suffix)
{
    const size_t length = strlen(suffix);
    return length == 0 ||
           (length <= text.length &&
            ps_text_is_nocase((struct ps_text){text.bytes + text.length - length, length}, suffix));
}

bool ps_text_starts(struct ps_text text, const char *prefix)
{
    const size_t length = strlen(prefix);
    return length <= text.length && ps_text_is((struct ps_text){text.bytes, length}, prefix);
}

bool ps_text_ends(struct ps_text text, const char *suffix)
{
    const size_t length = strlen(suffix);
    return length == 0 ||
           (length <= text.length && !memcmp(text.bytes + text.length - length, suffix, length));
}

bool ps_text_skip(struct ps_text *text, const char *prefix)
{
    if (!ps_text_starts(*text, prefix))
        return false;
    drop(text, strlen(prefix));
    return true;
}

#if defined(__GLIBC__) && !defined(PS_SCALAR)

const char *ps_text_search(struct ps_text text, struct ps_text needle)
{
    return text.length ? memmem(text.bytes, text.length, needle.bytes, needle.length) : NULL;
}

const char *ps_text_last_byte(struct ps_text text, char byte)
{
    return text.length ? memrchr(text.bytes, byte, text.length) : NULL;
}

#else

const char *ps_text_search(struct ps_text text, struct ps_text needle)
{
    for (; text.length >= needle.length && text.length > 0; drop(&text, 1))
        if (text.bytes[0] == needle.bytes[0] && memcmp(text.bytes, needle.bytes, needle.length) == 0)
            return text.bytes;
    return NULL;
}

const char *ps_text_last_byte(struct ps_text text, char byte)
{
    for (size_t at = text.length; at-- > 0;)
        if (text.bytes[at] == byte)
            return text.bytes + at;
    return NULL;
}

#endif

const char *ps_text_find(struct ps_text text, const char *needle)
{
    return *needle ? ps_text_search(text, ps_text_of(needle)) : NULL;
}

const char *ps_text_find_last(struct ps_text text, const char *needle)
{
    for (size_t at = text.length; at-- > 0;)
        if (text.bytes[at] == needle[0] &&
            ps_text_starts((struct ps_text){text.bytes + at, text.length - at}, needle))
            return text.bytes + at;
    return NULL;
}

struct ps_text ps_text_trim(struct ps_text text)
{
    while (text.length > 0 && is_blank(text.bytes[0]))
        drop(&text, 1);
    while (text.length > 0 && is_blank(text.bytes[text.length - 1]))
        text.length--;
    return text;
}

bool ps_text_split(struct ps_text *rest, char separator, struct ps_text *part)
{
    if (!rest->bytes)
        return false;
    const char *end = memchr(rest->bytes, separator, rest->length);
    *part = end ? ps_text_between(rest->bytes, end) : *rest;
    if (end)
        drop(rest, part->length + 1);
    else
        *rest = (struct ps_text){0};
    return true;
}

struct ps_text ps_text_word(struct ps_text *rest)
{
    while (rest->length > 0 && is_blank(rest->bytes[0]))
        drop(rest, 1);
    struct ps_text word = {rest->bytes, 0};
    for (; rest->length > 0 && !is_blank(rest->bytes[0]); drop(rest, 1))
        word.length++;
    return word;
}

struct ps_text ps_text_basename(struct ps_text path)
{
    for (size_t at = path.length; at > 0; at--)
        if (path.bytes[at - 1] == '/' || path.bytes[at - 1] == '\\')
            return (struct ps_text){path.bytes + at, path.length - at};
    return path;
}

static bool read_number(struct ps_text text, int base, uint64_t *value)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < text.length; i++) {
        const int digit = ps_hex_digit(text.bytes[i]);
        if (digit < 0 || digit >= base || __builtin_mul_overflow(sum, base, &sum) ||
            __builtin_add_overflow(sum, digit, &sum))
            return false;
    }
    if (text.length > 0)
        *value = sum;
    return text.length > 0;
}

bool ps_text_decimal(struct ps_text text, uint64_t *value)
{
    return read_number(text, 10, value);
}

bool ps_text_address(struct ps_text text, uint64_t *value)
{
    return (ps_text_skip(&text, "0x") || ps_text_skip(&text, "0X")) && read_number(text, 16, value);
}

bool ps_text_hex(struct ps_text text, uint64_t *value)
{
    return ps_text_address(text, value) || read_number(text, 16, value);
}

char *ps_text_copy(struct ps_text text)
{
    char *copy = ps_alloc(text.length + 1, 1);
    if (text.length > 0)
        memcpy(copy, text.bytes, text.length);
    return copy;
}
