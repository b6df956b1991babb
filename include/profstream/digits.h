// Numbers to and from text, eight digits at a time, each routine beside its scalar twin.
//
// The ps_put_* routines may scribble up to PS_DIGITS_ROOM bytes from `out`, and return the end of the number.
// The ps_scan_* routines may read 8 bytes past the number. They return its end, or NULL if there is no digit
// or the value passes 64 bits. Building with -DPS_SCALAR selects the twins.
#ifndef PROFSTREAM_DIGITS_H
#define PROFSTREAM_DIGITS_H

#include <stdint.h>
#include <string.h>

enum { PS_DIGITS_ROOM = 24 };

char *ps_put_decimal_scalar(char *out, uint64_t value);
char *ps_put_hex_scalar(char *out, uint64_t value);
char *ps_put_hex8_scalar(char *out, uint32_t value); // exactly eight digits
const char *ps_scan_decimal_scalar(const char *in, uint64_t *value);
const char *ps_scan_hex_scalar(const char *in, uint64_t *value);

// Returns the value of a hex digit in either case, or -1.
int ps_hex_digit(char byte);

#if defined(PS_SCALAR) || !defined(__BYTE_ORDER__) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__

#define ps_put_decimal ps_put_decimal_scalar
#define ps_put_hex ps_put_hex_scalar
#define ps_put_hex8 ps_put_hex8_scalar
#define ps_scan_decimal ps_scan_decimal_scalar
#define ps_scan_hex ps_scan_hex_scalar

#else

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define PS_EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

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
    digits += PS_EACH_BYTE('0');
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

#ifdef __SSE2__
static inline char *ps_put_hex8(char *out, uint32_t value)
{
    const __m128i bytes = _mm_cvtsi32_si128((int)__builtin_bswap32(value));
    const __m128i digits =
        _mm_and_si128(_mm_unpacklo_epi8(_mm_srli_epi16(bytes, 4), bytes), _mm_set1_epi8(0x0f));
    const __m128i letters =
        _mm_and_si128(_mm_cmpgt_epi8(digits, _mm_set1_epi8(9)), _mm_set1_epi8('a' - '0' - 10));
    const __m128i text = _mm_or_si128(digits, _mm_set1_epi8('0'));
    _mm_storel_epi64((void *)out, _mm_adds_epu8(text, letters));
    return out + 8;
}
#else
#define ps_put_hex8 ps_put_hex8_scalar
#endif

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

// Sets the top bit of each byte of `bytes` that lies from `low` to `high`, both ASCII.
static inline uint64_t ps_bytes_between(uint64_t bytes, uint64_t low, uint64_t high)
{
    const uint64_t ascii = bytes & PS_EACH_BYTE(0x7f);
    return (ascii + PS_EACH_BYTE(0x80 - low)) & ~(ascii + PS_EACH_BYTE(0x7f - high)) & ~bytes;
}

// Counts the leading bytes whose top bit is set.
static inline int ps_leading_marks(uint64_t marks)
{
    const uint64_t others = ~marks & PS_EACH_BYTE(0x80);
    return others ? __builtin_ctzll(others) / 8 : 8;
}

// Gathers the first `count` bytes, one digit each, into a number in `base`.
static inline uint64_t ps_gather(uint64_t digits, int count, uint64_t base)
{
    digits <<= 64 - 8 * count;
    digits = (digits * (base << 8 | 1) >> 8) & UINT64_C(0x00ff00ff00ff00ff);
    digits = (digits * (base * base << 16 | 1) >> 16) & UINT64_C(0x0000ffff0000ffff);
    return digits * (base * base * base * base << 32 | 1) >> 32;
}

// Each reads up to eight digits, and returns how many.
static inline int ps_scan_decimal8(const char *in, uint64_t *value)
{
    uint64_t bytes;
    memcpy(&bytes, in, 8);
    const int count = ps_leading_marks(ps_bytes_between(bytes, '0', '9'));
    *value = count ? ps_gather(bytes & PS_EACH_BYTE(0x0f), count, 10) : 0;
    return count;
}

static inline int ps_scan_hex8(const char *in, uint64_t *value)
{
    uint64_t bytes;
    memcpy(&bytes, in, 8);
    const uint64_t letters = ps_bytes_between(bytes | PS_EACH_BYTE(0x20), 'a', 'f');
    const int count = ps_leading_marks(letters | ps_bytes_between(bytes, '0', '9'));
    const uint64_t digits = (bytes & PS_EACH_BYTE(0x0f)) + (letters >> 7 & PS_EACH_BYTE(1)) * 9;
    *value = count ? ps_gather(digits, count, 16) : 0;
    return count;
}

static inline const char *ps_scan_decimal(const char *in, uint64_t *value)
{
    static const uint32_t scale[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000};
    int count = ps_scan_decimal8(in, value);
    if (count < 8)
        return count ? in + count : NULL;
    uint64_t low;
    count = ps_scan_decimal8(in + 8, &low);
    if (count == 8)
        return ps_scan_decimal_scalar(in, value);
    *value = *value * scale[count] + low;
    return in + 8 + count;
}

static inline const char *ps_scan_hex(const char *in, uint64_t *value)
{
    int count = ps_scan_hex8(in, value);
    if (count < 8)
        return count ? in + count : NULL;
    uint64_t low;
    count = ps_scan_hex8(in + 8, &low);
    if (count == 8)
        return ps_scan_hex_scalar(in, value);
    *value = *value << 4 * count | low;
    return in + 8 + count;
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
