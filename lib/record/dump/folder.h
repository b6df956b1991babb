// The folder that --dump names.
#ifndef PROFSTREAM_RECORD_DUMP_FOLDER_H
#define PROFSTREAM_RECORD_DUMP_FOLDER_H

#include "snapshot.h"

#include "profstream/base/digest.h"

// Makes the folder and those above it, and checks that a file can be written there.
bool ps_dump_folder_prepare(const char *folder, struct ps_error *error);

// Writes the snapshot whole, under its module's name, with a trailer that has `sha256`. Only an earlier dump
// of the same build is replaced: if the name is taken otherwise, the file goes in the subfolder 2, or 3, and
// so on.
bool ps_dump_folder_save(const char *folder, struct ps_snapshot *snapshot, const struct ps_sha256 *sha256,
                         struct ps_error *error);

#endif
