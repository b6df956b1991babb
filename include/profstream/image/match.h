// Whether an image is the module that ran. An `identity` is as in identity.h, or NULL if the stream has none.
#ifndef PROFSTREAM_IMAGE_MATCH_H
#define PROFSTREAM_IMAGE_MATCH_H

#include "profstream/base/digest.h"
#include "profstream/image/identity.h"
#include "profstream/image/image.h"

// Returns the image's identity or, for a dump that ps-record made, that of the file that was loaded. The
// first call reads it, and must come before threads share the image.
struct ps_identity ps_image_identity(const struct ps_image *image);

// Gives the hash of its file, which is read only the first time.
bool ps_image_sha256(const struct ps_image *image, struct ps_sha256 *sha256, struct ps_error *error);

// Returns its `build_id`, or a PE file's `codeview`, for the caller to free; or NULL.
char *ps_image_build_id(const struct ps_image *image);

// Fails, and says what differs, if the image is another build than the module of `loaded_size` bytes, or a
// dump of one.
bool ps_image_is_build(const struct ps_image *image, const char *identity, uint64_t loaded_size,
                       struct ps_error *error);

// Says whether the image is shown to be a dump of the file with this hash, which may be unknown,
// or of this module.
bool ps_image_is_dump_of(const struct ps_image *image, const struct ps_sha256 *sha256, const char *identity,
                         uint64_t loaded_size);

// Says whether the image is a dump that may hold other code than its file.
bool ps_image_is_unpacked(const struct ps_image *image);

#endif
