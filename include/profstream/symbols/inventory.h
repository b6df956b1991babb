// Gathering an image's functions from all that tells of them: a list or an export, its symbols and its code.
#ifndef PROFSTREAM_SYMBOLS_INVENTORY_H
#define PROFSTREAM_SYMBOLS_INVENTORY_H

#include "profstream/analysis/analysis.h"
#include "profstream/symbols/list.h"

// What is added to the list or the export.
enum ps_discovery {
    PS_DISCOVER_NOTHING,
    PS_DISCOVER_CODE,      // all that the image's symbols, debug file, unwind tables and code tell of
    PS_DISCOVER_ON_DEMAND, // the same, but an analysis leaves each function until it is met, where it can
};

// The strings are borrowed, and NULL when not given.
struct ps_sources {
    struct ps_list_origin origin;   // has no image only if there is a list
    const struct ps_sha256 *sha256; // of the image
    struct ps_input *list;          // takes the place of the exports
    const char *exports_folder;
    const char *export_id; // the catalogue's name for the image
    const char *also_id;
    const char *symbols_folder, *images_folder; // where else its debug file may be
    bool needs_export;                          // a directory with none for this image is an error
    enum ps_discovery discovery;
    bool keeps_mangling;
    bool force;
};

// The caller releases each member, even on failure.
struct ps_inventory {
    struct ps_functions functions; // sorted
    struct ps_code *code;          // the map that discovery made, or NULL
    char *export_id;               // or NULL
};

// On failure with no image, the functions are those before the fault.
bool ps_inventory_take(struct ps_inventory *inventory, const struct ps_sources *sources,
                       struct ps_error *error);

// Returns the analysis of the image, or NULL. The caller frees `*export_id`,
// which is NULL if no export was used.
struct ps_analysis *ps_inventory_analyse(const struct ps_sources *sources, char **export_id,
                                         struct ps_error *error);

#endif
