// The new names for one image of a resolved stream: its function list, moved to the stream's addresses.
#ifndef PROFSTREAM_RESOLVE_NEW_NAMES_H
#define PROFSTREAM_RESOLVE_NEW_NAMES_H

#include "image_set.h"

struct ps_new_names {
    // What the stream says of the image. Without an `#image` note, only the module's name may be known.
    char *module, *path, *build_id; // or NULL
    bool is_first, has_base;
    struct ps_sha256 sha256;
    uint64_t base;
    uint64_t code_start, code_end; // offsets from the base, between which all code lies; 0 if unknown
    struct ps_map *ends;           // of the stream's functions, by start; 0 where no note gives it

    bool is_read;
    char *list_path; // or NULL if no list is for this image
    bool is_checked; // the list was checked against the image itself
    struct ps_functions list;
};

void ps_new_names_free(struct ps_new_names *names);

// Reads the image's list, if the user gave one, unless that was done already. Fails if it does not fit.
bool ps_new_names_read(struct ps_new_names *names, struct ps_image_set *images, struct ps_error *error);

// Returns the listed function that starts at `start` if it has a real name, or NULL.
const struct ps_function *ps_new_names_find(const struct ps_new_names *names, uint64_t start);

// Warns if the list named nothing, or divides the code otherwise than the stream does.
void ps_new_names_report(const struct ps_new_names *names, const struct ps_error *error);

#endif
