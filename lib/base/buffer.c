// A growing run of bytes.
#include "profstream/base/buffer.h"

#include "profstream/base/alloc.h"
#include "profstream/base/digits.h"
#include "profstream/base/unicode.h"

#include <stdio.h>

void ps_buffer_free(struct ps_buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct ps_buffer){0};
}

void ps_buffer_grow(struct ps_buffer *buffer, size_t room)
{
    buffer->bytes = ps_grow(buffer->bytes, &buffer->capacity, buffer->length + room + 1, 1);
}

const char *ps_buffer_string(struct ps_buffer *buffer)
{
    *ps_buffer_reserve(buffer, 0) = '\0';
    return buffer->bytes;
}

void ps_buffer_add_decimal(struct ps_buffer *buffer, uint64_t value)
{
    ps_buffer_commit(buffer, ps_put_decimal(ps_buffer_reserve(buffer, PS_DIGITS_ROOM), value));
}

void ps_buffer_vformat(struct ps_buffer *buffer, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    char *end = ps_buffer_reserve(buffer, 64);
    const size_t room = buffer->capacity - buffer->length;
    const int printed = vsnprintf(end, room, format, arguments);
    const size_t length = printed > 0 ? (size_t)printed : 0;
    if (length >= room)
        vsnprintf(ps_buffer_reserve(buffer, length), length + 1, format, again);
    buffer->length += length;
    va_end(again);
}

void ps_buffer_format(struct ps_buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    ps_buffer_vformat(buffer, format, arguments);
    va_end(arguments);
}

void ps_buffer_add_lower(struct ps_buffer *buffer, struct ps_text text)
{
    for (size_t i = 0; i < text.length; i++)
        ps_buffer_add_byte(buffer, ps_ascii_lower(text.bytes[i]));
}

// Says whether all of `text` is printable ASCII, or the byte `kept`, and so can be copied whole. Compilers
// turn the inner loop, of fixed length and with no early exit, into vector code.
static inline bool is_plain(struct ps_text text, char kept)
{
    enum { LANES = 16 };
    uint8_t most[LANES] = {0};
    if (text.length < LANES)
        return false;
    for (size_t at = 0; at < text.length; at += LANES) {
        const char *block = text.bytes + PS_MIN(at, text.length - LANES);
        for (size_t i = 0; i < LANES; i++) {
            const uint8_t rank = (uint8_t)((block[i] - ' ') & -(block[i] != kept));
            most[i] = (uint8_t)PS_MAX(most[i], rank);
        }
    }
    uint8_t strays = 0;
    for (size_t i = 0; i < LANES; i++)
        strays |= most[i] >= 0x7f - ' ';
    return !strays;
}

static inline void add_printable(struct ps_buffer *buffer, struct ps_text text, char kept)
{
    if (is_plain(text, kept)) {
        ps_buffer_add(buffer, text);
        return;
    }
    while (text.length > 0) {
        const struct ps_character next = ps_take_character(&text);
        if (next.code == PS_REPLACEMENT_CHARACTER)
            ps_buffer_add_string(buffer, "\xef\xbf\xbd");
        else if (ps_is_control(next.code) && next.code != (uint8_t)kept)
            ps_buffer_add_byte(buffer, '?');
        else if (next.bytes.length == 1)
            ps_buffer_add_byte(buffer, *next.bytes.bytes);
        else
            ps_buffer_add(buffer, next.bytes);
    }
}

void ps_buffer_add_printable(struct ps_buffer *buffer, struct ps_text text)
{
    add_printable(buffer, text, ' ');
}

void ps_buffer_add_fields(struct ps_buffer *buffer, struct ps_text fields)
{
    add_printable(buffer, fields, '\t');
}

void ps_buffer_add_shell_word(struct ps_buffer *buffer, struct ps_text word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:@,=";
    bool is_bare = word.length > 0;
    for (size_t i = 0; i < word.length; i++)
        is_bare &= memchr(plain, word.bytes[i], sizeof plain - 1) != NULL;
    ps_buffer_add_string(buffer, is_bare ? " " : " '");
    while (word.length > 0) {
        const struct ps_character next = ps_take_character(&word);
        if (next.code == '\'')
            ps_buffer_add_string(buffer, "'\\''");
        else if (next.code != PS_REPLACEMENT_CHARACTER && !ps_is_control(next.code))
            ps_buffer_add(buffer, next.bytes);
        else
            for (size_t i = 0; i < next.bytes.length; i++)
                ps_buffer_format(buffer, "'$'\\%03o''", (uint8_t)next.bytes.bytes[i]);
    }
    ps_buffer_add_string(buffer, is_bare ? "" : "'");
}
