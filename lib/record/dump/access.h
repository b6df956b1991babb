// What watching and dumping modules needs of an operating system. Each back end defines all of it.
#ifndef PROFSTREAM_RECORD_DUMP_ACCESS_H
#define PROFSTREAM_RECORD_DUMP_ACCESS_H

#include "profstream/base/digest.h"
#include "profstream/image/headers.h"

#ifdef _WIN32
#define PS_PATH_SEPARATORS "/\\"
#else
#define PS_PATH_SEPARATORS "/"
#endif

// Opens a regular file to read. Returns false if it cannot, or `path` is NULL.
bool ps_byte_source_open_file(struct ps_byte_source *source, const char *path, uint64_t *size);

// Makes a source of a process's memory, with its own copy of the back end's `handle`. Any thread may read it.
void ps_byte_source_open_memory(struct ps_byte_source *source, intptr_t handle);

void ps_byte_source_close(const struct ps_byte_source *source);

// Makes one folder, unless it is there.
bool ps_make_folder(const char *path, struct ps_error *error);

// Renames a file, in place of any other of that name.
bool ps_replace_file(const char *from, const char *to, struct ps_error *error);
void ps_remove_file(const char *path);

#endif
