// The one place that finds the file of a module or an exe.
#ifndef PROFSTREAM_IMAGE_FINDER_H
#define PROFSTREAM_IMAGE_FINDER_H

#include "profstream/base/digest.h"
#include "profstream/image/image.h"

// What is known of the file. Zero, NULL and the empty hash mean unknown.
struct ps_wanted_image {
    const char *name;
    const char *path; // where it was when it ran: a Unix path, or a Windows one
    uint64_t loaded_size, file_size;
    struct ps_sha256 sha256; // its own, or that of the file that it is a dump of
    const char *identity;
    bool may_be_in_prefix;    // with no path, the system directories of the Wine prefix are tried last
    bool accepts_other_build; // at the path or of the name, if nothing better is found
};

struct ps_finder;

// `folder`, which may be NULL, is searched with all below it. It is borrowed, and listed only when needed.
struct ps_finder *ps_finder_create(const char *folder);
void ps_finder_destroy(struct ps_finder *finder);

// Opens the first file that agrees with all that is known, or returns NULL and says why. It tries an unpacked
// dump, then the path, with a Windows path looked up in the Wine prefix, and then the folder: every file in
// it if the hash is known, and otherwise those that have the name, in any letter case.
struct ps_image *ps_finder_open(struct ps_finder *finder, const struct ps_wanted_image *wanted,
                                struct ps_error *error);

// Opens a dump in the folder that holds other code than the file does, or returns NULL.
struct ps_image *ps_finder_open_unpacked(struct ps_finder *finder, const struct ps_wanted_image *wanted);

// Returns the Unix path that a module's path stands for, for the caller to free.
char *ps_finder_unix_path(const char *path);

#endif
