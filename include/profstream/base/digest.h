// SHA-256 of a file, through OpenSSL.
#ifndef PROFSTREAM_BASE_DIGEST_H
#define PROFSTREAM_BASE_DIGEST_H

#include "profstream/base/error.h"

#include <ctype.h>
#include <string.h>

// Lower-case hex, NUL-terminated. Empty means unknown.
struct ps_sha256 {
    char hex[65];
};

// Hashes the file a block at a time. The rest is inline,
// so that a tool which hashes no file links no OpenSSL.
bool ps_sha256_of_file(const char *path, struct ps_sha256 *hash, struct ps_error *error);

// Reads 64 hex digits in either case. Anything else, NULL too, gives false and the empty hash.
static inline bool ps_sha256_parse(const char *text, struct ps_sha256 *hash)
{
    const size_t digits = sizeof hash->hex - 1;
    const bool is_hash = text && strspn(text, "0123456789abcdefABCDEF") == digits && !text[digits];
    *hash = (struct ps_sha256){0};
    for (size_t i = 0; is_hash && i < digits; i++)
        hash->hex[i] = (char)tolower((unsigned char)text[i]);
    return is_hash;
}

// An unknown hash equals none.
static inline bool ps_sha256_equal(const struct ps_sha256 *a, const struct ps_sha256 *b)
{
    return a->hex[0] && strcmp(a->hex, b->hex) == 0;
}

#endif
