// A program: one image whose code the resolver reads, with its functions and where it is loaded.
#ifndef PROFSTREAM_RESOLVE_PROGRAM_H
#define PROFSTREAM_RESOLVE_PROGRAM_H

#include "imports.h"
#include "profstream/analysis/functions.h"
#include "profstream/analysis/graph.h"
#include "profstream/analysis/stack_frame.h"
#include "profstream/base/digest.h"
#include "profstream/base/map.h"
#include "profstream/image/image.h"
#include "profstream/resolve/resolver.h"

// What the resolver keeps for each function. A routine's address is its identity across programs.
struct ps_routine {
    const struct ps_function *function;
    struct ps_program *program;
    struct ps_routine *whole; // itself, or the function that it is a distant piece of
    struct ps_text label;     // once it was announced
    uint32_t announced_in;    // the placement in which its `#function` note went out

    uint64_t entries;   // of tables, that lead to it
    bool is_pointed_to; // itself, and not only something that jumps to it
    bool is_taken;      // a call through a pointer can lead to it

    // A method's working state for one sample. It is stale unless `stamp` is that sample's.
    uint32_t place, last_place;
    uint64_t stamp;
};

struct ps_program {
    struct ps_image *image;
    char *real_path; // absolute, with no link in it
    struct ps_sha256 sha256;
    const struct ps_image_choice *choice;
    bool is_unasked; // the user named only libraries, so the exports need not cover it
    bool is_first;   // its labels carry no module

    char *export_id; // or NULL
    struct ps_functions functions;
    struct ps_routine *routines; // one a function; NULL until the program is first needed

    // For the chain method.
    struct ps_code *code;
    struct ps_graph *graph;
    struct ps_stack_frames *frames;
    struct ps_foreign *imports; // beside the image's
    struct ps_map *exports;     // by name; each value is an address

    bool is_loaded, is_exe;
    bool is_base_assumed;
    uint64_t load_base;
    char *module;       // its name in the process
    uint32_t placement; // counts the times that it was loaded
};

// Opens and hashes the image.
struct ps_program *ps_program_open(const char *path, const struct ps_image_choice *choice,
                                   struct ps_error *error);
void ps_program_destroy(struct ps_program *program);

// Reads its functions, once. `export_id` is the catalogue's name for the image, or NULL.
bool ps_program_prepare(struct ps_program *program, const struct ps_resolve_options *options,
                        const char *export_id, struct ps_error *error);

// Says whether a module of this name can be the program. A process names a file by where its links lead.
bool ps_program_is_named(const struct ps_program *program, struct ps_text module);

// Returns the routine that holds `va`, or NULL.
struct ps_routine *ps_program_routine_at(const struct ps_program *program, uint64_t va);

// Returns all that can be running just inside a call to the routine. Only for the chain method.
const struct ps_reach *ps_routine_reach(const struct ps_routine *routine);

// Returns its stack frame at `va`. Only for the chain method.
struct ps_stack_frame ps_routine_frame(const struct ps_routine *routine, uint64_t va);

// Makes the routine's label, if it has none yet, and returns it.
struct ps_text ps_routine_label(struct ps_routine *routine, const char *also_id);

#endif
