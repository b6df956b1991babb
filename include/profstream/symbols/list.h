// Function lists as people save them, recognised by content. ps-functions(1) describes the formats.
#ifndef PROFSTREAM_SYMBOLS_LIST_H
#define PROFSTREAM_SYMBOLS_LIST_H

#include "profstream/analysis/functions.h"
#include "profstream/base/digest.h"
#include "profstream/base/input.h"
#include "profstream/base/output.h"
#include "profstream/image/image.h"

// What the number beside a function's start is, in the layouts that do not say.
enum ps_sizes { PS_SIZES_GUESS, PS_SIZES_HEX, PS_SIZES_DECIMAL, PS_SIZES_END };

// A second reading of a list's sizes that is still open. formats/sizes.c settles it.
enum ps_size_doubt {
    PS_DOUBT_NONE,
    PS_DOUBT_USUALLY_HEX, // the sizes have only the digits 0 to 9, and are held as if they were hex
    PS_DOUBT_USUALLY_DECIMAL,
    PS_DOUBT_HEX_OR_DECIMAL,
    PS_DOUBT_LAST_BYTE, // the sizes come from ends, which may each be the last byte and not the next
};

// What a list's addresses refer to, and what the user says of its layout.
struct ps_list_origin {
    const struct ps_image *image; // or NULL
    bool has_base;
    uint64_t base; // without an image, it is added to offsets; with one, the list may have the image there
    enum ps_sizes sizes;
    unsigned radix;      // of the addresses that have no 0x, or 0 if nobody said
    const char *columns; // the headings of a table's columns, between commas, or NULL
};

// Says whether each of `columns` is a heading or `-`, and one is the address's.
bool ps_list_columns_are_valid(const char *columns);

// Zeroed, it is empty.
struct ps_list {
    const char *name; // for messages; borrowed
    struct ps_functions functions;
    struct ps_functions labels; // may as well be data, or places inside a function
    bool has_only_routines;     // no label is a place inside a function, as in Delphi's maps
    enum ps_size_doubt doubt;   // left for ps_list_fit, if there is an image
    bool is_export;
    struct ps_sha256 sha256; // of an export's image
};

void ps_list_free(struct ps_list *list);

// Reads a list of any format, and sorts it. On failure the list holds the rows before the fault.
// If the origin has an image, the list is not ready until ps_list_fit has seen it.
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
