// Hashes as text. This is apart from digest.c so that the tools that hash no file do not link OpenSSL.
#include "profstream/base/digest.h"

#include "profstream/base/digits.h"

bool ps_sha256_parse(const char *text, struct ps_sha256 *hash)
{
    struct ps_sha256 parsed = {0};
    *hash = parsed;
    if (!text || strlen(text) != sizeof parsed.hex - 1)
        return false;
    for (size_t i = 0; text[i]; i++) {
        const int digit = ps_hex_digit(text[i]);
        if (digit < 0)
            return false;
        parsed.hex[i] = "0123456789abcdef"[digit];
    }
    *hash = parsed;
    return true;
}

bool ps_sha256_equal(const struct ps_sha256 *a, const struct ps_sha256 *b)
{
    return a->hex[0] && strcmp(a->hex, b->hex) == 0;
}
