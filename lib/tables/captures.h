// What the overview keeps of each capture, for the code that prints it.
#ifndef PROFSTREAM_TABLES_CAPTURES_H
#define PROFSTREAM_TABLES_CAPTURES_H

#include "profstream/overview.h"

// From the earliest to the latest of some samples.
struct ps_extent {
    uint64_t samples;
    struct ps_bounds {
        bool known;
        uint64_t first, last;
    } ticks, us, frames;
};

struct ps_capture_facts {
    char *header;   // the `#capture` line, or NULL
    char *recorded; // the `#recorded` line, or NULL
    char **images;  // the `#image` lines
    size_t image_count, image_capacity;
    struct ps_extent extent;
    struct ps_span span;
};

size_t ps_overview_capture_count(const struct ps_overview *overview);
const struct ps_capture_facts *ps_overview_capture(const struct ps_overview *overview, size_t index);

#endif
