// The characters of UTF-8 text. The locale plays no part.
#ifndef PROFSTREAM_BASE_UNICODE_H
#define PROFSTREAM_BASE_UNICODE_H

#include "profstream/base/text.h"

enum { PS_REPLACEMENT_CHARACTER = 0xfffd };

struct ps_character {
    uint32_t code; // PS_REPLACEMENT_CHARACTER for a byte that is not valid UTF-8
    struct ps_text bytes;
};

// Removes the first character from `*text`, which is not empty.
struct ps_character ps_take_character(struct ps_text *text);

// Returns the columns that a character takes on a terminal. The recorder for Windows does not have it.
size_t ps_character_columns(uint32_t code);

// Terminals obey the C1 codes as they do those of ASCII.
static inline bool ps_is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0);
}

#endif
