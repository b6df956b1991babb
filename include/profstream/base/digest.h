// SHA-256 of a file, through OpenSSL.
#ifndef PROFSTREAM_BASE_DIGEST_H
#define PROFSTREAM_BASE_DIGEST_H

#include "profstream/base/error.h"

// Lower-case hex, NUL-terminated. Empty means unknown.
struct ps_sha256 {
    char hex[65];
};

// Hashes the file a block at a time.
bool ps_sha256_of_file(const char *path, struct ps_sha256 *hash, struct ps_error *error);

// Reads 64 hex digits in either case. Anything else, NULL too, gives false and the empty hash.
bool ps_sha256_parse(const char *text, struct ps_sha256 *hash);

// An unknown hash equals none.
bool ps_sha256_equal(const struct ps_sha256 *a, const struct ps_sha256 *b);

#endif
