// What an image itself says of a function that has no name. A description is evidence, and never a label.
#ifndef PROFSTREAM_DESCRIBE_DESCRIBE_H
#define PROFSTREAM_DESCRIBE_DESCRIBE_H

#include "profstream/image/image.h"

// The best comes first.
enum ps_clue {
    PS_CLUE_NONE,
    PS_CLUE_REGISTERED, // registered as "compress"
    PS_CLUE_METHOD,     // method 2 of CTerrainTile
    PS_CLUE_NAME,       // names itself R_DrawColumn
    PS_CLUE_FILE,       // in r_draw.c
    PS_CLUE_TEXT,       // says "Loading level %s"
    PS_CLUE_IMPORTS,    // calls inflate, fread
};

enum { PS_DESCRIPTION_BYTES = 96 };

struct ps_description {
    enum ps_clue evidence;
    char text[PS_DESCRIPTION_BYTES]; // printable ASCII, and empty without evidence
};

// A describer remembers what it has read, so only one thread may use it at a time.
struct ps_describer;

// Reads nothing yet. `image` must outlive the result; its tables need not have been read.
struct ps_describer *ps_describer_create(const struct ps_image *image);
void ps_describer_destroy(struct ps_describer *describer);

// Describes the function of `size` bytes at `start`. The answer does not depend on what was asked before.
struct ps_description ps_describe(struct ps_describer *describer, uint64_t start, uint64_t size);

#endif
