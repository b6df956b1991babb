// A module's file, with the analysis of its code. Where it is loaded is the address space's business.
#ifndef PROFSTREAM_RESOLVE_MODULE_FILE_H
#define PROFSTREAM_RESOLVE_MODULE_FILE_H

#include "profstream/analysis/analysis.h"
#include "profstream/base/digest.h"
#include "profstream/describe/describe.h"
#include "profstream/resolve/resolver.h"

#include <pthread.h>

struct ps_module_file {
    uint32_t id;             // its index in the image set
    struct ps_image *image;  // or NULL
    char *problem;           // why there is no image, or NULL if it was not yet sought
    char *real_path;         // absolute, with no link in it
    struct ps_sha256 sha256; // unknown if nothing needs it
    char *build_id;          // or NULL
    char *module;            // its name in the process

    // The exe, and each image that the user named, has a choice. Other files are found when they are needed.
    const struct ps_image_choice *choice;
    const char *list; // the path of its function list, or NULL
    bool is_implied;  // the user named only libraries, so the exports need not cover it
    bool is_first;    // its labels carry no module

    // Over what threads may fill in or count while they resolve: all below, and `problem`.
    pthread_mutex_t lock;
    struct ps_analysis *analysis;   // NULL until it is first needed
    struct ps_describer *describer; // likewise; only the thread that sends the notes uses it
    char *export_id;                // or NULL

    // What the user was told of it, and the evidence so far that it is packed.
    bool is_known_rebuilt, is_known_packed;
    uint32_t places_seen, places_without_code;

    // Counts the times that it was loaded. Its notes go out once for each.
    uint32_t load_count;
};

void ps_module_file_destroy(struct ps_module_file *file);

// Takes over `image`, even on failure, in place of any that it had. Hashes it if the file is a chosen one.
bool ps_module_file_adopt(struct ps_module_file *file, struct ps_image *image, struct ps_error *error);

// Analyses the image, unless that is done. `export_id` is the catalogue's name for it, or NULL.
bool ps_module_file_analyse(struct ps_module_file *file, const struct ps_resolve_options *options,
                            bool has_offsets, bool is_exe, const char *export_id, struct ps_error *error);

// Says whether a module of this name can be the file. A process names a file by where its links lead.
bool ps_module_file_is_named(const struct ps_module_file *file, struct ps_text module);

// Adds the label of one of its functions.
void ps_module_file_label(const struct ps_module_file *file, const struct ps_function *function,
                          const char *also_id, struct ps_buffer *buffer);

#endif
