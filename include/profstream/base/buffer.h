// A growing run of bytes. A zeroed buffer is empty and ready.
#ifndef PROFSTREAM_BASE_BUFFER_H
#define PROFSTREAM_BASE_BUFFER_H

#include "profstream/base/text.h"

#include <stdarg.h>

struct ps_buffer {
    char *bytes;
    size_t length, capacity;
};

void ps_buffer_free(struct ps_buffer *buffer);
void ps_buffer_grow(struct ps_buffer *buffer, size_t room);

// Returns the end of the bytes, with `room` more to write in. ps_buffer_commit then takes what was written.
static inline char *ps_buffer_reserve(struct ps_buffer *buffer, size_t room)
{
    if (buffer->capacity - buffer->length <= room)
        ps_buffer_grow(buffer, room);
    return buffer->bytes + buffer->length;
}

static inline void ps_buffer_commit(struct ps_buffer *buffer, const char *end)
{
    buffer->length = (size_t)(end - buffer->bytes);
}

static inline void ps_buffer_add(struct ps_buffer *buffer, struct ps_text text)
{
    if (text.length > 0)
        memcpy(ps_buffer_reserve(buffer, text.length), text.bytes, text.length);
    buffer->length += text.length;
}

static inline void ps_buffer_add_byte(struct ps_buffer *buffer, char byte)
{
    *ps_buffer_reserve(buffer, 1) = byte;
    buffer->length++;
}

static inline void ps_buffer_add_string(struct ps_buffer *buffer, const char *string)
{
    ps_buffer_add(buffer, ps_text_of(string));
}

// Valid until the buffer next changes.
static inline struct ps_text ps_buffer_text(const struct ps_buffer *buffer)
{
    return (struct ps_text){buffer->bytes, buffer->length};
}

// The same, NUL-terminated.
const char *ps_buffer_string(struct ps_buffer *buffer);

void ps_buffer_add_decimal(struct ps_buffer *buffer, uint64_t value);
void ps_buffer_format(struct ps_buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void ps_buffer_vformat(struct ps_buffer *buffer, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

// Adds `text` with its ASCII letters in lower case.
void ps_buffer_add_lower(struct ps_buffer *buffer, struct ps_text text);

// Adds any bytes as valid UTF-8 that can neither break a line nor drive a terminal: with U+FFFD for each byte
// that is not valid, and `?` for each control character.
void ps_buffer_add_printable(struct ps_buffer *buffer, struct ps_text text);

// The same, but tabs stay.
void ps_buffer_add_fields(struct ps_buffer *buffer, struct ps_text fields);

// Adds a space and a word, quoted so that a shell gives the same bytes back. What cannot be printed is
// spelled as in $'\351'.
void ps_buffer_add_shell_word(struct ps_buffer *buffer, struct ps_text word);

#endif
