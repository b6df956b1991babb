// The shelf: every program that the resolver has opened, and the choice of the one that a capture ran.
#ifndef PROFSTREAM_RESOLVE_SHELF_H
#define PROFSTREAM_RESOLVE_SHELF_H

#include "profstream/image/catalogue.h"
#include "profstream/stream/modules.h"
#include "program.h"

struct ps_shelf {
    const struct ps_resolve_options *options;
    struct ps_catalogue *catalogue; // or NULL
    struct ps_program **programs;
    size_t count, capacity;
};

// What the stream says of the exe that ran.
struct ps_exe {
    struct ps_sha256 sha256;        // or unknown
    const struct ps_module *module; // or NULL
};

// Opens the catalogue and the images that `options` names. Close the shelf even on failure.
bool ps_shelf_open(struct ps_shelf *shelf, const struct ps_resolve_options *options, struct ps_error *error);
void ps_shelf_close(struct ps_shelf *shelf);

// Sets `*program` to the one that holds the exe's code, opening it if need be, or to NULL if the user named
// only libraries. Fills `*dump` with what the catalogue knows. Refuses the wrong image.
bool ps_shelf_find_exe(struct ps_shelf *shelf, const struct ps_exe *exe, struct ps_program **program,
                       struct ps_dump *dump, struct ps_error *error);

#endif
