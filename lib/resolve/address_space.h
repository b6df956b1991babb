// The address space of the captured process: what its notes say, and where each module's file is placed.
#ifndef PROFSTREAM_RESOLVE_ADDRESS_SPACE_H
#define PROFSTREAM_RESOLVE_ADDRESS_SPACE_H

#include "image_set.h"
#include "jit.h"

// Where a chosen file is loaded. Any other is wherever its `#module` note says.
struct ps_placed_file {
    uint64_t base;
    struct ps_module_file *file;
    bool is_base_assumed;
};

struct ps_address_range {
    uint64_t start, end;
};

struct ps_address_space {
    struct ps_image_set images;
    struct ps_sink next; // gets the `#image` notes
    bool has_ever_settled;

    // Of the present capture.
    uint32_t capture_number;
    bool has_capture, has_base, is_settled;
    bool is_live;  // ps-record made it, so its notes say where every module's file is
    uint32_t bits; // of the program, or 0 if that is unknown
    struct ps_sha256 sha256;
    uint64_t base;
    struct ps_modules *modules;
    const struct ps_module_file *exe;  // or NULL
    struct ps_placed_file *placements; // by base
    size_t placement_count, placement_capacity;
    struct ps_address_range code[PS_MAX_CODE_RANGES];
    size_t code_count;
    struct ps_jit jit;

    // The addresses that may have come to mean something else. Whoever caches addresses empties this.
    struct ps_address_range changed;
};

// Close the space even on failure.
bool ps_address_space_open(struct ps_address_space *space, const struct ps_resolve_options *options,
                           struct ps_sink next, struct ps_error *error);
void ps_address_space_close(struct ps_address_space *space);

// Takes in a note. PS_NOTE_START forgets the last capture.
bool ps_address_space_note(struct ps_address_space *space, const struct ps_note *note,
                           struct ps_error *error);

// Chooses, analyses and places the exe and the named images, once the capture's opening notes are in.
bool ps_address_space_settle(struct ps_address_space *space, struct ps_error *error);

// At the end of the input, tells of each image that the user named and no capture loaded.
bool ps_address_space_finish(const struct ps_address_space *space, struct ps_error *error);

// Says whether a chosen file is a library that the user named.
bool ps_is_named_library(const struct ps_address_space *space, const struct ps_module_file *file);

struct ps_file_address {
    struct ps_module_file *file; // or NULL. It may have no image, or no analysis yet
    uint64_t va;                 // at the image's preferred base; without an image, the address itself
};

// Finds a run-time address among the chosen files.
struct ps_file_address ps_address_space_locate_chosen(const struct ps_address_space *space, uint64_t address);

// Finds it in any module, whose file is sought if need be. The classic method knows only the chosen files.
bool ps_address_space_locate(struct ps_address_space *space, uint64_t address,
                             struct ps_file_address *location, struct ps_error *error);

// Says whether `va` lies in a `#code` range, or without any, in a code section of the image.
bool ps_address_space_is_code(const struct ps_address_space *space, const struct ps_image *image,
                              uint64_t va);

// Fails if the sample's module field shows that a chosen file is not where it is taken to be.
bool ps_address_space_check(const struct ps_address_space *space, const struct ps_sample *sample,
                            struct ps_error *error);

// Sends a file's `#image` note. `dump` is what the catalogue says of it.
bool ps_send_image_note(const struct ps_sink *sink, const struct ps_module_file *file,
                        const struct ps_dump *dump, struct ps_error *error);

#endif
