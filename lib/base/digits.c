// The scalar twins of the vector number functions, and those that are too long for a header.
#include "profstream/base/digits.h"

#include <stddef.h>

int ps_hex_digit(char byte)
{
    if (byte >= '0' && byte <= '9')
        return byte - '0';
    const int lower = byte | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

static inline char *put(char *out, uint64_t value, uint32_t base, size_t least_digits)
{
    char reversed[PS_DIGITS_ROOM];
    size_t count = 0;
    for (; value > 0 || count < least_digits; value /= base)
        reversed[count++] = "0123456789abcdef"[value % base];
    while (count > 0)
        *out++ = reversed[--count];
    return out;
}

char *ps_put_decimal_scalar(char *out, uint64_t value)
{
    return put(out, value, 10, 1);
}

char *ps_put_hex_scalar(char *out, uint64_t value)
{
    return put(out, value, 16, 1);
}

char *ps_put_hex8_scalar(char *out, uint32_t value)
{
    return put(out, value, 16, 8);
}

char *ps_put_hex_list_scalar(char *out, const uint64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        out = ps_put_hex_scalar(out, values[i]);
        *out++ = ',';
    }
    return out;
}

#ifndef ps_put_hex_list
// The addresses in one image mostly have one width, and such a run is formatted two at a time.
char *ps_put_hex_list(char *out, const uint64_t *values, size_t count)
{
    for (const uint64_t *at = values, *end = values + count; at < end;) {
        const uint32_t width = 8 - (uint32_t)__builtin_clz((uint32_t)*at | 1) / 4;
        const uint64_t least = UINT64_C(1) << 4 * (width - 1), spread = 15 * least;
        for (; at + 1 < end && at[0] - least < spread && at[1] - least < spread; at += 2) {
            const uint64_t both = __builtin_bswap64((at[0] << 32 | at[1]) << (32 - 4 * width));
            const __m128i text = ps_hex_of_bytes(_mm_loadl_epi64((const void *)&both));
            _mm_storel_epi64((void *)out, text);
            out[width] = ',';
            out += width + 1;
            _mm_storel_epi64((void *)out, _mm_srli_si128(text, 8));
            out[width] = ',';
            out += width + 1;
        }
        if (at < end) {
            out = ps_put_hex(out, *at++);
            *out++ = ',';
        }
    }
    return out;
}
#endif

static inline const char *scan(const char *in, int base, uint64_t *value)
{
    const char *at = in;
    *value = 0;
    for (int digit; (digit = ps_hex_digit(*at)) >= 0 && digit < base; at++)
        if (__builtin_mul_overflow(*value, base, value) || __builtin_add_overflow(*value, digit, value))
            return NULL;
    return at > in ? at : NULL;
}

const char *ps_scan_decimal_scalar(const char *in, uint64_t *value)
{
    return scan(in, 10, value);
}

const char *ps_scan_hex_scalar(const char *in, uint64_t *value)
{
    return scan(in, 16, value);
}

enum { WIDEST_PAIR = 7 };

size_t ps_scan_hex_pairs_scalar(const char *in, size_t width, uint64_t *values, size_t most)
{
    size_t count = 0;
    for (; width <= WIDEST_PAIR && count < most; count++, in += width + 1)
        if (ps_scan_hex_scalar(in, &values[count]) != in + width || in[width] != ',')
            break;
    return count - count % 2;
}

#ifndef ps_scan_hex_pairs
// With the width known, reading a pair need not wait to learn where the one before it ended.
size_t ps_scan_hex_pairs(const char *in, size_t width, uint64_t *values, size_t most)
{
    if (width > WIDEST_PAIR)
        return 0;
    const int commas = 0x101 << width, digits = commas - 0x101;
    size_t count = 0;
    for (; count + 2 <= most; count += 2, in += 2 * (width + 1)) {
        const __m128i bytes = _mm_unpacklo_epi64(_mm_loadl_epi64((const void *)in),
                                                 _mm_loadl_epi64((const void *)(in + width + 1)));
        const struct ps_hex_lanes lanes = ps_gather_hex(bytes);
        if (((_mm_movemask_epi8(lanes.is_digit) & digits) |
             (_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(','))) & commas)) != (digits | commas))
            break;
        values[count] = lanes.value >> (64 - 4 * width);
        values[count + 1] = (uint32_t)lanes.value >> (32 - 4 * width);
    }
    return count;
}
#endif

uint64_t ps_find_in_64_scalar(const char *in, char byte)
{
    uint64_t bits = 0;
    for (int i = 0; i < 64; i++)
        bits |= (uint64_t)(in[i] == byte) << i;
    return bits;
}
