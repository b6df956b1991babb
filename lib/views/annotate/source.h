// Source files: where they are, their text, and where their annotated copies go.
#ifndef PROFSTREAM_VIEWS_ANNOTATE_SOURCE_H
#define PROFSTREAM_VIEWS_ANNOTATE_SOURCE_H

#include "profstream/base/map.h"
#include "profstream/views/annotate/annotate.h"

struct ps_source {
    const char *name; // its plain path in the debug information; borrowed
    const char *rest; // the end of `name`, after any base directory
    char *path;       // where it was found, or NULL
    bool is_selected; // by the globs
    bool is_read;
    char **lines; // with tabs expanded
    size_t line_count, line_capacity;
};

// Looks for the file that the compiler recorded as `recorded`, whose plain form is `name`.
void ps_source_find(struct ps_source *source, const char *name, const char *recorded,
                    const struct ps_annotate_options *options);
void ps_source_free(struct ps_source *source);

// Reads the text, the first time that it is called. A file that is missing or unreadable gets a warning.
void ps_source_read(struct ps_source *source, const struct ps_error *error);

// Lines count from 1. One that the file lacks gives a remark.
const char *ps_source_line(const struct ps_source *source, uint64_t line);

// Returns the path in `folder` for the copy of `source`, for the caller to free, and makes the directories on
// the way. Returns NULL rather than follow a link or name one of the `count` sources.
// `taken` holds earlier results.
char *ps_source_copy_path(const struct ps_source *source, const char *folder, const struct ps_source *sources,
                          size_t count, struct ps_map *taken, struct ps_error *error);

#endif
