// The source lines of addresses, from llvm-symbolizer.
#ifndef PROFSTREAM_VIEWS_ANNOTATE_LINES_H
#define PROFSTREAM_VIEWS_ANNOTATE_LINES_H

#include "profstream/base/error.h"
#include "profstream/base/map.h"

struct ps_source_line {
    uint32_t file, line;
    uint32_t inlined; // the name of the inlined function that the line is in, or PS_NO_ID
};

// Innermost first: the code's own line, and then those at which it was inlined. None if it has no line.
struct ps_source_lines {
    const struct ps_source_line *items;
    size_t count;
};

struct ps_lines {
    struct ps_map *files; // plain paths (see ps_path_plain), each to its `char *` as the compiler recorded it
    struct ps_map *names;
    struct ps_map *addresses;
    struct ps_source_line *positions;
    size_t position_count, position_capacity;
    char *tool;
};

void ps_lines_start(struct ps_lines *lines);
void ps_lines_free(struct ps_lines *lines);

// Call it before a look-up.
bool ps_lines_find_tool(struct ps_lines *lines, struct ps_error *error);

// Ask for every address of an image, by any number that stands for it, and then look them up in one batch.
void ps_lines_request(struct ps_lines *lines, uint32_t image, uint64_t va);
bool ps_lines_look_up(struct ps_lines *lines, uint32_t image, const char *path, struct ps_error *error);

// Valid until the next look-up.
struct ps_source_lines ps_lines_at(const struct ps_lines *lines, uint32_t image, uint64_t va);

// Returns a Unix or Windows path with `/` between its parts, no `.`, and `..` only at the start. Free it.
char *ps_path_plain(const char *path);

#endif
