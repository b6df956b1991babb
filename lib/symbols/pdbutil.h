// Running llvm-pdbutil, and taking apart what it prints.
#ifndef PROFSTREAM_SYMBOLS_PDBUTIL_H
#define PROFSTREAM_SYMBOLS_PDBUTIL_H

#include "profstream/base/buffer.h"
#include "profstream/base/error.h"

// Runs a subcommand on a PDB, and replaces `*output`. `options` are separated by white space.
bool ps_pdbutil_run(const char *path, const char *subcommand, struct ps_text options,
                    struct ps_buffer *output, struct ps_error *error);

// Takes the next range that the subcommand `bytes` printed, and replaces `*bytes` with it. A range that the
// PDB does not have is empty. Returns false at the end.
bool ps_pdbutil_next_range(struct ps_text *output, struct ps_buffer *bytes);

// A record that the subcommand `dump` printed:
//
//     79696 | S_LPROCREF [size = 24] `time_new`
//             module = 82, sum name = 0, offset = 141828
struct ps_pdbutil_record {
    struct ps_text kind, name;
    struct ps_text fields; // the second line
};

// Takes the next record that has a name. Returns false at the end.
bool ps_pdbutil_next_record(struct ps_text *output, struct ps_pdbutil_record *record);

// Returns what follows `key` in a record's fields, up to the next comma, or the empty text.
struct ps_text ps_pdbutil_field(const struct ps_pdbutil_record *record, const char *key);

#endif
