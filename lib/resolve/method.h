// What a method is asked about one sample, and what it answers.
#ifndef PROFSTREAM_RESOLVE_METHOD_H
#define PROFSTREAM_RESOLVE_METHOD_H

#include "program.h"

struct ps_walk {
    uint64_t stamp;                         // differs for every sample, and is never 0
    struct ps_routine *leaf;                // NULL outside the program
    struct ps_return returns[PS_MAX_WORDS]; // innermost first
    uint32_t return_count;

    uint32_t callers[PS_MAX_WORDS]; // places in `returns`, innermost first
    uint32_t caller_count;
    uint32_t dropped;

    uint32_t links[PS_MAX_WORDS]; // the method's to use
};

#endif
