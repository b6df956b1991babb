// The one bounds-checked reader of little-endian binary data.
//
// A read past the end gives zeros and sets `failed`, which stays set, so a caller reads a whole structure and
// checks once.
#ifndef PROFSTREAM_BASE_CURSOR_H
#define PROFSTREAM_BASE_CURSOR_H

#include "profstream/base/text.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

struct ps_cursor {
    const uint8_t *bytes;
    size_t size, at;
    bool failed;
};

static inline struct ps_cursor ps_cursor_of(const void *bytes, size_t size)
{
    return (struct ps_cursor){.bytes = bytes, .size = size};
}

static inline size_t ps_cursor_left(const struct ps_cursor *cursor)
{
    return cursor->size - cursor->at;
}

// Returns the next `count` bytes and moves past them, or NULL.
static inline const uint8_t *ps_cursor_take(struct ps_cursor *cursor, uint64_t count)
{
    if (count > ps_cursor_left(cursor) || !cursor->bytes) {
        cursor->at = cursor->size;
        cursor->failed = true;
        return NULL;
    }
    cursor->at += (size_t)count;
    return cursor->bytes + cursor->at - count;
}

static inline void ps_cursor_seek(struct ps_cursor *cursor, uint64_t offset)
{
    cursor->at = 0;
    ps_cursor_take(cursor, offset);
}

static inline uint8_t ps_cursor_u8(struct ps_cursor *cursor)
{
    const uint8_t *at = ps_cursor_take(cursor, 1);
    return at ? at[0] : 0;
}

static inline uint16_t ps_cursor_u16(struct ps_cursor *cursor)
{
    const uint8_t *at = ps_cursor_take(cursor, 2);
    return (uint16_t)(at ? at[0] | at[1] << 8 : 0);
}

static inline uint32_t ps_cursor_u32(struct ps_cursor *cursor)
{
    const uint8_t *at = ps_cursor_take(cursor, 4);
    return at ? at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24 : 0;
}

static inline uint64_t ps_cursor_u64(struct ps_cursor *cursor)
{
    const uint64_t low = ps_cursor_u32(cursor);
    return low | (uint64_t)ps_cursor_u32(cursor) << 32;
}

// Reads `count` of them with one check, or none.
static inline void ps_cursor_u32s(struct ps_cursor *cursor, uint64_t *restrict values, size_t count)
{
    const uint8_t *at = ps_cursor_take(cursor, (uint64_t)count * 4);
    size_t i = 0;
#ifdef __SSE2__
    for (; at && i + 4 <= count; i += 4) {
        const __m128i four = _mm_loadu_si128((const void *)(at + 4 * i));
        _mm_storeu_si128((void *)(values + i), _mm_unpacklo_epi32(four, _mm_setzero_si128()));
        _mm_storeu_si128((void *)(values + i + 2), _mm_unpackhi_epi32(four, _mm_setzero_si128()));
    }
#endif
    for (; at && i < count; i++)
        values[i] = ps_cursor_u32(&(struct ps_cursor){.bytes = at + 4 * i, .size = 4});
}

// Reads a pointer of a 32- or 64-bit program.
static inline uint64_t ps_cursor_word(struct ps_cursor *cursor, uint32_t bits)
{
    return bits == 64 ? ps_cursor_u64(cursor) : ps_cursor_u32(cursor);
}

// Reads a NUL-terminated string of at most `limit` bytes.
static inline struct ps_text ps_cursor_string(struct ps_cursor *cursor, size_t limit)
{
    const size_t left = ps_cursor_left(cursor);
    const uint8_t *end =
        left ? memchr(cursor->bytes + cursor->at, 0, left <= limit ? left : limit + 1) : NULL;
    const size_t length = end ? (size_t)(end - cursor->bytes) - cursor->at : left;
    const uint8_t *start = ps_cursor_take(cursor, (uint64_t)length + 1);
    return (struct ps_text){(const char *)start, start ? length : 0};
}

#endif
