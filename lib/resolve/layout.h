// The layout of the captured process: what its notes say, and where each program was loaded.
#ifndef PROFSTREAM_RESOLVE_LAYOUT_H
#define PROFSTREAM_RESOLVE_LAYOUT_H

#include "profstream/base/map.h"
#include "shelf.h"

struct ps_layout {
    struct ps_shelf shelf;
    struct ps_sink next; // gets the `#image` notes

    // Of the present capture.
    bool has_capture, has_base, is_settled;
    struct ps_sha256 sha256;
    uint64_t base;
    struct ps_modules *modules;
    struct {
        uint64_t start, end;
    } code[PS_MAX_CODE_RANGES];
    size_t code_count;

    uint64_t version; // changes whenever an address may have come to mean something else
};

// Close the layout even on failure.
bool ps_layout_open(struct ps_layout *layout, const struct ps_resolve_options *options, struct ps_sink next,
                    struct ps_error *error);
void ps_layout_close(struct ps_layout *layout);

// Takes in a note. PS_NOTE_START forgets the last capture.
bool ps_layout_note(struct ps_layout *layout, const struct ps_note *note, struct ps_error *error);

// Chooses, reads and places the programs, once the capture's opening notes are in.
bool ps_layout_settle(struct ps_layout *layout, struct ps_error *error);

// Returns the program that holds a run-time address, or NULL, and sets `*va` to that address at the program's
// preferred base, or leaves it as it was.
struct ps_program *ps_layout_locate(const struct ps_layout *layout, uint64_t address, uint64_t *va);

// Returns the function of a loaded program that `import` names, or NULL. Sets `*is_unnamed` if the import is
// of such a program, but by ordinal.
struct ps_routine *ps_layout_find_export(const struct ps_layout *layout, const struct ps_import *import,
                                         bool *is_unnamed);

// Says whether `va` lies in a `#code` range, or without any, in a code section of the program.
bool ps_layout_is_code(const struct ps_layout *layout, const struct ps_program *program, uint64_t va);

// Fails if the sample's module field shows that a program was not where it is taken to be.
bool ps_layout_check(const struct ps_layout *layout, const struct ps_sample *sample, struct ps_error *error);

// Warns of each image that the user named and no capture loaded.
void ps_layout_warn_unused(const struct ps_layout *layout, const struct ps_error *error);

#endif
