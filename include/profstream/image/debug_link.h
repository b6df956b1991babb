// What an image says of the separate file that holds its debug information, and reading an ELF one.
#ifndef PROFSTREAM_IMAGE_DEBUG_LINK_H
#define PROFSTREAM_IMAGE_DEBUG_LINK_H

#include "profstream/image/image.h"

// The caller frees both strings. Each is NULL if the image does not give it.
struct ps_debug_link {
    char *name;   // of the PDB or the debug file, with no directory
    char *id;     // a PDB's GUID and age as a symbol store has them, or an ELF file's build id
    uint32_t crc; // of the ELF debug file that `name` names
};

struct ps_debug_link ps_debug_link_read(const struct ps_image *image);

// Opens the debug file of an ELF image, as an image that has only symbols. Returns NULL if it is not the file
// that `link` describes.
struct ps_image *ps_debug_link_open_elf(const struct ps_image *image, const struct ps_debug_link *link,
                                        const char *path, struct ps_error *error);

#endif
