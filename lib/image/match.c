// Comparing an image with what the stream says of a module.
#include "profstream/image/match.h"

#include "format.h"
#include "profstream/base/alloc.h"

#include <stdio.h>

static struct ps_identity identity_of(const struct ps_image *image, bool hashes_code)
{
    const struct ps_byte_source source = ps_image_source(image);
    struct ps_headers headers;
    struct ps_identity *known = &image->file->identity;
    if (!known->text[0] && image->dump_of)
        snprintf(known->text, sizeof known->text, "%s", image->dump_of);
    if (known->text[0] || !ps_headers_read(&headers, &source))
        return *known;
    if (!hashes_code)
        return ps_identity_read_marks(&source, &headers);
    return *known = ps_identity_read(&source, &headers);
}

struct ps_identity ps_image_identity(const struct ps_image *image)
{
    return identity_of(image, true);
}

bool ps_image_sha256(const struct ps_image *image, struct ps_sha256 *sha256, struct ps_error *error)
{
    struct ps_sha256 *known = &image->file->sha256;
    const bool ok = known->hex[0] || ps_sha256_of_file(image->path, known, error);
    *sha256 = *known;
    return ok;
}

char *ps_image_build_id(const struct ps_image *image)
{
    const struct ps_identity identity = identity_of(image, false);
    const struct ps_text id =
        ps_identity_value(identity.text, image->format == PS_IMAGE_PE ? "codeview" : "build_id");
    return id.length ? ps_text_copy(id) : NULL;
}

static bool has_same(const char *first, const char *second, const char *key)
{
    const struct ps_text value = ps_identity_value(first, key);
    return value.length > 0 && ps_text_equal_nocase(value, ps_identity_value(second, key));
}

bool ps_image_is_build(const struct ps_image *image, const char *identity, uint64_t loaded_size,
                       struct ps_error *error)
{
    if (!identity)
        return true;
    const struct ps_identity marks = identity_of(image, false);
    if (has_same(marks.text, identity, "build_id"))
        return true;
    const struct ps_identity own = identity_of(image, true);
    // Stripping or signing a PE file rewrites its timestamp and checksum, and leaves its code alone.
    const bool is_restamped =
        has_same(own.text, identity, "code_hash") &&
        (has_same(own.text, identity, "codeview") || !ps_image_has_size(image, loaded_size));
    const struct {
        const char *key;
        bool counts;
    } keys[] = {
        {"build_id", true},
        {"codeview", true},
        {"timestamp", !is_restamped},
        {"checksum", !is_restamped},
        {"code_hash", !image->is_raw_dump && ps_identity_value(own.text, "code_hash").length > 0},
    };
    for (size_t i = 0; i < PS_COUNT(keys); i++) {
        const struct ps_text wanted = ps_identity_value(identity, keys[i].key);
        const struct ps_text found = ps_identity_value(own.text, keys[i].key);
        if (keys[i].counts && wanted.length > 0 && !ps_text_equal_nocase(found, wanted))
            return ps_fail_placed(
                error, "%s: is another build: its %s is %.*s, and the one that ran had %.*s", image->path,
                keys[i].key, PS_QUOTE(found.length ? found : ps_text_of("missing")), PS_QUOTE(wanted));
    }
    return true;
}

bool ps_image_is_dump_of(const struct ps_image *image, const struct ps_sha256 *sha256, const char *identity,
                         uint64_t loaded_size)
{
    const struct ps_text original = ps_identity_value(image->dump_of, "sha256");
    if (original.length > 0 && sha256->hex[0])
        return ps_text_is(original, sha256->hex);
    // A raw dump has no hash of its file's code, so it needs a mark from the linker.
    const bool has_mark = ps_identity_value(identity, "build_id").length > 0 ||
                          ps_identity_value(identity, "timestamp").length > 0;
    return (image->dump_of ? identity != NULL : image->is_raw_dump && has_mark) &&
           ps_image_has_size(image, loaded_size) &&
           ps_image_is_build(image, identity, loaded_size, &(struct ps_error){0});
}

bool ps_image_is_unpacked(const struct ps_image *image)
{
    return image->is_raw_dump || ps_identity_value(image->dump_of, "unpacked").length > 0;
}
