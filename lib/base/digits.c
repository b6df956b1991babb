// The scalar twins of the word-at-a-time number routines.
#include "profstream/digits.h"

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
