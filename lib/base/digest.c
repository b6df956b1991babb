// SHA-256 of a file, through OpenSSL.
#include "profstream/base/digest.h"

#include "profstream/base/alloc.h"
#include "profstream/base/input.h"

#include <openssl/evp.h>
#include <stdio.h>

static bool hash_input(struct ps_input *input, EVP_MD_CTX *context, uint8_t *digest, struct ps_error *error)
{
    bool hashed = EVP_DigestInit_ex(context, EVP_sha256(), NULL);
    while (hashed && !input->ended) {
        if (!ps_input_fill(input, 1, error))
            return false;
        const struct ps_text block = ps_input_bytes(input);
        hashed = EVP_DigestUpdate(context, block.bytes, block.length);
        ps_input_consume(input, block.length);
    }
    if (hashed && EVP_DigestFinal_ex(context, digest, NULL))
        return true;
    return ps_fail_placed(error, "%s: OpenSSL cannot compute SHA-256", input->name);
}

bool ps_sha256_of_file(const char *path, struct ps_sha256 *hash, struct ps_error *error)
{
    uint8_t digest[EVP_MAX_MD_SIZE] = {0};
    struct ps_input input;
    EVP_MD_CTX *context = ps_must_exist(EVP_MD_CTX_new());
    const bool ok = ps_input_open(&input, path, error) && hash_input(&input, context, digest, error);
    EVP_MD_CTX_free(context);
    ps_input_close(&input);
    *hash = (struct ps_sha256){0};
    for (size_t i = 0; ok && i < sizeof hash->hex / 2; i++)
        snprintf(hash->hex + 2 * i, 3, "%02x", digest[i]);
    return ok;
}
