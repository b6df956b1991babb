// Function lists as people save them, recognised by content. ps-functions(1) describes the formats.
#ifndef PROFSTREAM_SYMBOLS_LIST_H
#define PROFSTREAM_SYMBOLS_LIST_H

#include "profstream/analysis/functions.h"
#include "profstream/base/digest.h"
#include "profstream/base/input.h"
#include "profstream/base/output.h"
#include "profstream/image/image.h"

// What a list's addresses refer to.
struct ps_list_origin {
    const struct ps_image *image; // or NULL
    bool has_base;
    uint64_t base; // without an image, it is added to offsets; with one, the list may have the image there
};

// Zeroed, it is empty.
struct ps_list {
    const char *name; // for messages; borrowed
    struct ps_functions functions;
    struct ps_functions labels; // may as well be data, or places inside a function
    bool is_export;
    struct ps_sha256 sha256; // of an export's image
};

void ps_list_free(struct ps_list *list);

// Reads a list of any format, and sorts it. On failure the list holds the rows before the fault.
bool ps_list_read(struct ps_list *list, struct ps_input *input, const struct ps_list_origin *origin,
                  struct ps_error *error);

// Moves the list to the base of the origin's image, and drops what is no function there. Fails, with the
// cause, if the list is not of that image; `force` makes that a warning.
bool ps_list_fit(struct ps_list *list, const struct ps_list_origin *origin, bool force,
                 struct ps_error *error);

// Moves the functions and the labels into `table`, which is empty.
bool ps_list_take(struct ps_list *list, struct ps_functions *table, struct ps_error *error);

// Writes a sorted table as a list of `START SIZE name` lines.
bool ps_list_write(const struct ps_functions *table, struct ps_output *output, struct ps_error *error);

#endif
