// What the reader of one executable format is given, and must provide.
#ifndef PROFSTREAM_IMAGE_FORMAT_H
#define PROFSTREAM_IMAGE_FORMAT_H

#include "profstream/image.h"

struct ps_image_file {
    int descriptor;
    uint64_t size;
    bool failed;
    struct ps_error failure; // of the first read that failed
    size_t section_capacity, import_capacity;
};

// Like ps_image_read, at an offset in the file.
struct ps_cursor ps_image_read_file(const struct ps_image *image, uint64_t offset, size_t size,
                                    struct ps_buffer *scratch);

// Returns a copy of the NUL-terminated name at `va`, or NULL if there is none.
char *ps_image_read_name(const struct ps_image *image, uint64_t va);

// Fails if the section does not lie in the file, or past the limit. Set the image's base first.
bool ps_image_add_section(struct ps_image *image, const struct ps_section *section, struct ps_error *error);

// Sorts the sections, trims their overlaps and checks the limit on code. ps_image_read works from then on.
bool ps_image_seal_sections(struct ps_image *image, struct ps_error *error);

// Copies the names in. Returns false, and adds nothing, at the limit.
bool ps_image_add_import(struct ps_image *image, uint64_t slot, const char *module, const char *name);

// Fills `image` from its file, which starts with `MZ`.
bool ps_pe_read(struct ps_image *image, struct ps_error *error);

#endif
