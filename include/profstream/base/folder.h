// Listing the files in a directory.
#ifndef PROFSTREAM_BASE_FOLDER_H
#define PROFSTREAM_BASE_FOLDER_H

#include "profstream/base/buffer.h"
#include "profstream/base/error.h"

#include <stddef.h>
#include <stdint.h>

struct ps_folder {
    struct ps_folder_file {
        char *path;
        uint64_t size;
    } * files;
    size_t count, capacity;
};

// Lists the regular files in `path`, and with `deep` in all the directories below it, sorted by path. Links
// are followed, each directory once; what cannot be read below the top is passed over.
// Free it even on failure.
bool ps_folder_list(struct ps_folder *folder, const char *path, bool deep, struct ps_error *error);
void ps_folder_free(struct ps_folder *folder);

// Adds `/` and a name to the path of a directory, in the letter case that the name has on the disk.
void ps_folder_add_name(struct ps_buffer *path, struct ps_text name);

#endif
