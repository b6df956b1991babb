// Numbers to and from text, many digits at a time, each function beside its scalar twin.
//
// The ps_put_* functions may scribble up to PS_DIGITS_ROOM bytes from each number's start, and return its
// end. The ps_scan_* functions may read 16 bytes from `in`. They return the number's end, or NULL if there is
// no digit or the value passes 64 bits. Building with -DPS_SCALAR selects the twins.
#ifndef PROFSTREAM_BASE_DIGITS_H
#define PROFSTREAM_BASE_DIGITS_H

#include <stdint.h>
#include <string.h>

enum { PS_DIGITS_ROOM = 24 };

char *ps_put_decimal_scalar(char *out, uint64_t value);
char *ps_put_hex_scalar(char *out, uint64_t value);
char *ps_put_hex8_scalar(char *out, uint32_t value);                           // exactly eight digits
char *ps_put_hex_list_scalar(char *out, const uint64_t *values, size_t count); // a comma after each
const char *ps_scan_decimal_scalar(const char *in, uint64_t *value);
const char *ps_scan_hex_scalar(const char *in, uint64_t *value);

// Reads up to `most` numbers, in pairs, for as long as both have `width` digits and then a comma. Returns how
// many, which is 0 if the width is over 7.
size_t ps_scan_hex_pairs_scalar(const char *in, size_t width, uint64_t *values, size_t most);

// Returns a bit for each of the 64 bytes at `in` that is `byte`, the lowest for the first.
uint64_t ps_find_in_64_scalar(const char *in, char byte);

// Returns the value of a hex digit in either case, or -1.
int ps_hex_digit(char byte);

#if defined(PS_SCALAR) || !defined(__SSE2__)

#define ps_put_decimal ps_put_decimal_scalar
#define ps_put_hex ps_put_hex_scalar
#define ps_put_hex8 ps_put_hex8_scalar
#define ps_put_hex_list ps_put_hex_list_scalar
#define ps_scan_decimal ps_scan_decimal_scalar
#define ps_scan_hex ps_scan_hex_scalar
#define ps_scan_hex_pairs ps_scan_hex_pairs_scalar
#define ps_find_in_64 ps_find_in_64_scalar

#else

#include <emmintrin.h>

// Spreads a value under 10^8 into one decimal digit a byte, the most significant first in memory.
static inline uint64_t ps_spread_decimal(uint64_t value)
{
    uint64_t lanes = value / 10000 | (value % 10000) << 32;
    uint64_t high = (lanes * 10486 >> 20) & UINT64_C(0x0000007f0000007f);
    lanes = high | (lanes - high * 100) << 16;
    high = (lanes * 103 >> 10) & UINT64_C(0x000f000f000f000f);
    return high | (lanes - high * 10) << 8;
}

static inline char *ps_put_spread(char *out, uint64_t digits)
{
    digits += UINT64_C(0x0101010101010101) * '0';
    memcpy(out, &digits, 8);
    return out + 8;
}

static inline char *ps_put_spread_trimmed(char *out, uint64_t digits)
{
    const int zeros = __builtin_ctzll(digits | UINT64_C(1) << 56) / 8;
    return ps_put_spread(out, digits >> 8 * zeros) - zeros;
}

static inline char *ps_put_decimal(char *out, uint64_t value)
{
    const uint64_t group = 100000000;
    if (value < group)
        return ps_put_spread_trimmed(out, ps_spread_decimal(value));
    if (value >= group * group)
        return ps_put_decimal_scalar(out, value);
    out = ps_put_spread_trimmed(out, ps_spread_decimal(value / group));
    return ps_put_spread(out, ps_spread_decimal(value % group));
}

// Formats the eight low bytes in hex, in their order in memory.
static inline __m128i ps_hex_of_bytes(__m128i bytes)
{
    const __m128i digits =
        _mm_and_si128(_mm_unpacklo_epi8(_mm_srli_epi16(bytes, 4), bytes), _mm_set1_epi8(0x0f));
    const __m128i letters =
        _mm_and_si128(_mm_cmpgt_epi8(digits, _mm_set1_epi8(9)), _mm_set1_epi8('a' - '0' - 10));
    return _mm_adds_epu8(_mm_or_si128(digits, _mm_set1_epi8('0')), letters);
}

static inline char *ps_put_hex8(char *out, uint32_t value)
{
    _mm_storel_epi64((void *)out, ps_hex_of_bytes(_mm_cvtsi32_si128((int)__builtin_bswap32(value))));
    return out + 8;
}

static inline char *ps_put_hex32(char *out, uint32_t value)
{
    const int zeros = __builtin_clz(value | 1) / 4;
    return ps_put_hex8(out, value << 4 * zeros) - zeros;
}

static inline char *ps_put_hex(char *out, uint64_t value)
{
    if (value >> 32 == 0)
        return ps_put_hex32(out, (uint32_t)value);
    return ps_put_hex8(ps_put_hex32(out, (uint32_t)(value >> 32)), (uint32_t)value);
}

char *ps_put_hex_list(char *out, const uint64_t *values, size_t count);

// Sets each byte that is at most `most`, and clears the others.
static inline __m128i ps_mark_at_most(__m128i bytes, char most)
{
    return _mm_cmpeq_epi8(_mm_subs_epu8(bytes, _mm_set1_epi8(most)), _mm_setzero_si128());
}

static inline uint32_t ps_leading_marks(__m128i marks)
{
    return (uint32_t)__builtin_ctz(~(uint32_t)_mm_movemask_epi8(marks));
}

// Returns the value of `count` decimal digits, from 1 to 8.
static inline uint64_t ps_gather_decimal(const char *in, uint32_t count)
{
    __m128i lanes = _mm_and_si128(_mm_loadl_epi64((const void *)in), _mm_set1_epi8(0x0f));
    lanes = _mm_sll_epi64(lanes, _mm_cvtsi32_si128((int)(64 - 8 * count)));
    lanes = _mm_srli_epi16(_mm_mullo_epi16(lanes, _mm_set1_epi16(10 << 8 | 1)), 8);
    lanes = _mm_madd_epi16(lanes, _mm_set1_epi32(1 << 16 | 100));
    lanes = _mm_madd_epi16(_mm_packs_epi32(lanes, lanes), _mm_set1_epi32(1 << 16 | 10000));
    return (uint32_t)_mm_cvtsi128_si32(lanes);
}

static inline __attribute__((always_inline)) const char *ps_scan_decimal(const char *in, uint64_t *value)
{
    const __m128i digits = _mm_xor_si128(_mm_loadu_si128((const void *)in), _mm_set1_epi8('0'));
    const uint32_t count = ps_leading_marks(ps_mark_at_most(digits, 9));
    if (count >= 1 && count <= 8)
        *value = ps_gather_decimal(in, count);
    else if (count > 8 && count < 16)
        *value = ps_gather_decimal(in, count - 8) * 100000000 + ps_gather_decimal(in + count - 8, 8);
    else
        return ps_scan_decimal_scalar(in, value);
    return in + count;
}

// Sixteen bytes, read as hex digits.
struct ps_hex_lanes {
    __m128i is_digit; // a mark for each byte
    uint64_t value;   // in which any other byte stands for some digit
};

static inline struct ps_hex_lanes ps_gather_hex(__m128i bytes)
{
    const __m128i digits = _mm_xor_si128(bytes, _mm_set1_epi8('0'));
    // Letters of either case become 1 to 6.
    const __m128i ordinals = _mm_xor_si128(_mm_or_si128(bytes, _mm_set1_epi8(0x20)), _mm_set1_epi8(0x60));
    const __m128i letters =
        _mm_andnot_si128(_mm_cmpeq_epi8(ordinals, _mm_setzero_si128()), ps_mark_at_most(ordinals, 6));
    __m128i lanes =
        _mm_adds_epu8(_mm_and_si128(bytes, _mm_set1_epi8(0x0f)), _mm_and_si128(letters, _mm_set1_epi8(9)));
    lanes = _mm_srli_epi16(_mm_mullo_epi16(lanes, _mm_set1_epi16(16 << 8 | 1)), 8);
    uint64_t packed;
    _mm_storel_epi64((void *)&packed, _mm_packus_epi16(lanes, lanes));
    return (struct ps_hex_lanes){_mm_or_si128(letters, ps_mark_at_most(digits, 9)),
                                 __builtin_bswap64(packed)};
}

static inline __attribute__((always_inline)) const char *ps_scan_hex(const char *in, uint64_t *value)
{
    const struct ps_hex_lanes lanes = ps_gather_hex(_mm_loadu_si128((const void *)in));
    const uint32_t count = ps_leading_marks(lanes.is_digit);
    if (count % 16 == 0)
        return ps_scan_hex_scalar(in, value);
    *value = lanes.value >> (64 - 4 * count);
    return in + count;
}

size_t ps_scan_hex_pairs(const char *in, size_t width, uint64_t *values, size_t most);

static inline uint64_t ps_find_in_64(const char *in, char byte)
{
    uint64_t bits = 0;
#pragma GCC unroll 4
    for (int i = 0; i < 64; i += 16) {
        const __m128i marks = _mm_cmpeq_epi8(_mm_loadu_si128((const void *)(in + i)), _mm_set1_epi8(byte));
        bits |= (uint64_t)(uint32_t)_mm_movemask_epi8(marks) << i;
    }
    return bits;
}

#endif

// Writes `0x` and 8 hex digits, or 16 if the address needs them.
static inline char *ps_put_address(char *out, uint64_t address)
{
    *out++ = '0';
    *out++ = 'x';
    if (address >> 32)
        out = ps_put_hex8(out, (uint32_t)(address >> 32));
    return ps_put_hex8(out, (uint32_t)address);
}

#endif
