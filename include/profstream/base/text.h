// A borrowed run of bytes, and the ways to compare and cut one. Nothing here depends on the locale.
#ifndef PROFSTREAM_BASE_TEXT_H
#define PROFSTREAM_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// Not NUL-terminated. A zeroed text is empty.
struct ps_text {
    const char *bytes;
    size_t length;
};

// The arguments for "%.*s" in a message, cut to a length that a message can bear.
#define PS_QUOTE(text) (int)((text).length < 120 ? (text).length : 120), ((text).bytes ? (text).bytes : "")

// NULL gives the empty text.
static inline struct ps_text ps_text_of(const char *string)
{
    return (struct ps_text){string, string ? strlen(string) : 0};
}

static inline struct ps_text ps_text_between(const char *start, const char *end)
{
    return (struct ps_text){start, (size_t)(end - start)};
}

static inline bool ps_text_equal(struct ps_text a, struct ps_text b)
{
    return a.length == b.length && (b.length == 0 || memcmp(a.bytes, b.bytes, b.length) == 0);
}

static inline bool ps_text_is(struct ps_text text, const char *string)
{
    return ps_text_equal(text, ps_text_of(string));
}

static inline char ps_ascii_lower(char byte)
{
    return (char)(byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte);
}

// Byte order, as strcmp.
int ps_text_compare(struct ps_text a, struct ps_text b);

// These ignore the case of ASCII letters.
bool ps_text_equal_nocase(struct ps_text a, struct ps_text b);
bool ps_text_is_nocase(struct ps_text text, const char *string);
bool ps_text_ends_nocase(struct ps_text text, const char *suffix);

bool ps_text_starts(struct ps_text text, const char *prefix);
bool ps_text_ends(struct ps_text text, const char *suffix);

// Removes `prefix` from `*text` if it is there, and says whether it was.
bool ps_text_skip(struct ps_text *text, const char *prefix);

// Returns the first or the last place of `needle` in `text`, or NULL.
const char *ps_text_find(struct ps_text text, const char *needle);
const char *ps_text_find_last(struct ps_text text, const char *needle);

// The same for a needle that is a text and not empty, and for one byte. These are fast on long text.
const char *ps_text_search(struct ps_text text, struct ps_text needle);
const char *ps_text_last_byte(struct ps_text text, char byte);

// Without spaces and tabs at either end.
struct ps_text ps_text_trim(struct ps_text text);

// Takes the part of `*rest` before `separator`, or all of it. Returns false once every part was taken:
// "a,,b," has four parts, and a zeroed text has none.
bool ps_text_split(struct ps_text *rest, char separator, struct ps_text *part);

// Takes the next word of `*rest`, between spaces or tabs. Empty when there is none.
struct ps_text ps_text_word(struct ps_text *rest);

// The last part of a Unix or Windows path.
struct ps_text ps_text_basename(struct ps_text path);

// Each reads the whole text as one number, and returns false for anything else, or past 64 bits.
bool ps_text_decimal(struct ps_text text, uint64_t *value);
bool ps_text_hex(struct ps_text text, uint64_t *value); // with or without 0x, in either case

// The same, where the 0x must be there.
bool ps_text_address(struct ps_text text, uint64_t *value);

// Returns a NUL-terminated copy, which the caller frees.
char *ps_text_copy(struct ps_text text);

#endif
