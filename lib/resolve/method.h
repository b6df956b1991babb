// What a method is asked about one sample, and what it answers.
#ifndef PROFSTREAM_RESOLVE_METHOD_H
#define PROFSTREAM_RESOLVE_METHOD_H

#include "outside.h"

// A word that could be a return address, with what the method needs to know of the call before it.
// The IP is described as one too, without a call.
struct ps_return {
    uint64_t va;
    struct ps_routine *routine; // that holds it; NULL for an IP outside the program
    struct ps_routine *callee;  // or NULL. Classic: of a direct call. Chain: an import from another program
    union {
        struct { // classic
            const struct ps_section *target_section;
            bool is_direct;
        };
        struct { // chain
            struct ps_call call;
            struct ps_stack_frame frame;           // of `routine`, during the call
            const struct ps_routine *first_callee; // of the call's reach, or NULL
            bool has_one_callee;                   // and the reach holds nothing else
            bool has_pointer;                      // as the reach has
            bool is_taken;                         // as `routine` is
            uint8_t word_bytes;
            bool may_be_pointer; // it is also the start of a function whose address is taken
            bool calls_back;     // it calls an import whose job is to call the program
            bool enters_program; // it calls another program's function, though which is unknown
        };
    };
};

// The places of a sample are its IP, 0, and its return addresses from the innermost, 1 and up.
enum { PS_MAX_PLACES = PS_MAX_WORDS + 1 };

// A method's notes on one place.
struct ps_step {
    int32_t score;
    uint32_t link;
    uint32_t same_before, taken_before; // one more than the last place of that routine, or of any taken one
    // Summed over the places up to this one.
    uint32_t distinct_words, called_words;
    uint64_t called_bytes;
};

struct ps_walk {
    uint64_t stamp; // differs for every sample, and is never 0
    const struct ps_return *places[PS_MAX_PLACES];
    uint32_t offsets[PS_MAX_PLACES]; // above the stack pointer, or PS_NO_OFFSET
    uint32_t place_count;
    const struct ps_sample *sample;        // for the words that are no places
    const struct ps_outside_leaf *outside; // if the IP is outside the program
    const struct ps_routine *root;         // the thread's start function, or NULL
    bool is_cut_short;                     // the scan stopped at its limit

    uint32_t callers[PS_MAX_PLACES]; // places, innermost first
    uint32_t caller_count;
    uint32_t dropped;
    bool is_broken;

    struct ps_step steps[PS_MAX_PLACES];
};

#endif
