// The catalogue: which memory dump holds the code of the exe that ran. ps-resolve(1) has the format.
#ifndef PROFSTREAM_IMAGE_CATALOGUE_H
#define PROFSTREAM_IMAGE_CATALOGUE_H

#include "profstream/base/digest.h"

#include <stdint.h>

// The strings live as long as the catalogue, and are NULL where a cell is empty.
struct ps_dump {
    const char *build, *code_version, *layout; // of the exe
    const char *image_id;                      // of the dump, as are the rest
    struct ps_sha256 sha256;
    uint64_t size; // or 0
};

struct ps_catalogue;

// Reads builds.tsv and images.tsv in `folder`.
struct ps_catalogue *ps_catalogue_open(const char *folder, struct ps_error *error);
void ps_catalogue_destroy(struct ps_catalogue *catalogue);

// Finds the dump for an exe. Fails if the exe is not listed, or has no dump or several; `*dump` then holds
// what is known of the exe.
bool ps_catalogue_find(const struct ps_catalogue *catalogue, const struct ps_sha256 *exe,
                       struct ps_dump *dump, struct ps_error *error);

#endif
