// Ghidra's exports: ID.functions.jsonl and ID.annotate.jsonl, in one directory. ps-resolve(1) has the format.
#ifndef PROFSTREAM_SYMBOLS_GHIDRA_EXPORTS_H
#define PROFSTREAM_SYMBOLS_GHIDRA_EXPORTS_H

#include "profstream/analysis/functions.h"
#include "profstream/base/digest.h"
#include "profstream/base/input.h"

struct ps_export {
    char *id;
    char *path;              // of its functions file
    struct ps_sha256 sha256; // of the image that it describes
};

struct ps_exports {
    struct ps_export *items;
    size_t count;
    struct ps_error damage; // about the first file whose image record cannot be read, if the message is set
};

// Lists the exports in `folder` by their image records. Fails if it has none. Free the list even on failure.
bool ps_exports_list(struct ps_exports *exports, const char *folder, struct ps_error *error);
void ps_exports_free(struct ps_exports *exports);

// Reads a whole functions file into `table`, which is empty, and sorts it. Sets the hash of its image.
bool ps_exports_read_functions(struct ps_input *input, struct ps_functions *table, struct ps_sha256 *sha256,
                               struct ps_error *error);

// Takes better names from the annotate file beside the functions file `path`, if there is one, and the
// translations to the image `also_id`, unless that is NULL.
bool ps_exports_annotate(const char *path, const char *also_id, struct ps_functions *table,
                         struct ps_error *error);

#endif
