// Choosing the image that holds the code of the exe that ran, and refusing any other.
#ifndef PROFSTREAM_RESOLVE_EXE_CHOICE_H
#define PROFSTREAM_RESOLVE_EXE_CHOICE_H

#include "image_set.h"

// What the stream says of the exe.
struct ps_exe {
    struct ps_sha256 sha256;        // or unknown
    const struct ps_module *module; // or NULL
    bool is_optional;               // the other modules are worth resolving without it
};

// Sets `*file` to the exe's, opening it if need be, or to NULL if it is not to be had, and either is optional
// or the user named only libraries. Fills `*dump` with what the catalogue knows.
bool ps_choose_exe(struct ps_image_set *set, const struct ps_exe *exe, struct ps_module_file **file,
                   struct ps_dump *dump, struct ps_error *error);

#endif
