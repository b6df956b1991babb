// A growing run of bytes.
#include "profstream/base/buffer.h"

#include "profstream/base/alloc.h"
#include "profstream/base/digits.h"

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

// Compilers turn the inner loop, of fixed length and with no early exit, into vector code.
static bool is_plain_ascii(struct ps_text text)
{
    enum { LANES = 16 };
    uint8_t most[LANES] = {0};
    if (text.length < LANES)
        return false;
    for (size_t at = 0; at < text.length; at += LANES) {
        const char *block = text.bytes + PS_MIN(at, text.length - LANES);
        for (size_t i = 0; i < LANES; i++)
            most[i] = (uint8_t)PS_MAX(most[i], (uint8_t)(block[i] - ' '));
    }
    uint8_t strays = 0;
    for (size_t i = 0; i < LANES; i++)
        strays |= most[i] >= 0x7f - ' ';
    return !strays;
}

void ps_buffer_add_printable(struct ps_buffer *buffer, struct ps_text text)
{
    if (is_plain_ascii(text)) {
        ps_buffer_add(buffer, text);
        return;
    }
    char *out = ps_buffer_reserve(buffer, text.length);
    for (size_t i = 0; i < text.length; i++) {
        const uint8_t byte = (uint8_t)text.bytes[i];
        const bool c1 = ps_text_is_c1_at(text, i);
        *out++ = (char)(byte < 0x20 || byte == 0x7f || c1 ? '?' : byte);
        i += c1;
    }
    ps_buffer_commit(buffer, out);
}

void ps_buffer_add_utf8(struct ps_buffer *buffer, struct ps_text text)
{
    for (size_t at = 0; at < text.length;) {
        const size_t length = ps_text_utf8_length((struct ps_text){text.bytes + at, text.length - at});
        ps_buffer_add(buffer,
                      length ? (struct ps_text){text.bytes + at, length} : ps_text_of("\xef\xbf\xbd"));
        at += length ? length : 1;
    }
}
