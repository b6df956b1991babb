// What an image itself says of a function that has no name. A description is evidence, and never a label.
#ifndef PROFSTREAM_DESCRIBE_DESCRIBE_H
#define PROFSTREAM_DESCRIBE_DESCRIBE_H

#include "profstream/image/image.h"

// The best comes first.
enum ps_evidence {
    PS_EVIDENCE_NONE,
    PS_EVIDENCE_REGISTERED, // registered as "compress"
    PS_EVIDENCE_METHOD,     // method 2 of CTerrainTile
    PS_EVIDENCE_NAME,       // names itself R_DrawColumn
    PS_EVIDENCE_FILE,       // in r_draw.c
    PS_EVIDENCE_TEXT,       // says "Loading level %s"
    PS_EVIDENCE_IMPORTS,    // calls inflate, fread
};

enum { PS_DESCRIPTION_BYTES = 96 };

struct ps_description {
    enum ps_evidence evidence;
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
