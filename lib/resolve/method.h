// What a method is asked about one sample, and what it answers.
#ifndef PROFSTREAM_RESOLVE_METHOD_H
#define PROFSTREAM_RESOLVE_METHOD_H

#include "program.h"

// A word that could be a return address, with what the method needs to know of the call before it.
struct ps_return {
    uint64_t va;
    struct ps_routine *routine; // that holds it
    struct ps_routine *callee;  // or NULL. Classic: of a direct call. Chain: an import from another program
    union {
        struct {
            const struct ps_section *target_section;
            bool is_direct;
        };
        struct ps_call call; // chain
    };
    struct ps_stack_frame frame; // chain: of `routine`, during the call
    bool enters_program; // chain: it calls an import of another program, though which function is unknown
};

struct ps_walk {
    uint64_t stamp;                        // differs for every sample, and is never 0
    struct ps_routine *leaf;               // NULL outside the program
    const struct ps_foreign *foreign_leaf; // otherwise
    struct ps_stack_frame leaf_frame;
    const struct ps_routine *root;          // the thread's start function, or NULL
    bool is_cut_short;                      // the scan stopped at its limit
    struct ps_return returns[PS_MAX_WORDS]; // innermost first
    uint32_t return_count;

    uint32_t callers[PS_MAX_WORDS]; // places in `returns`, innermost first
    uint32_t caller_count;
    uint32_t dropped;
    bool is_broken;

    uint32_t links[PS_MAX_WORDS]; // the method's to use
};

#endif
