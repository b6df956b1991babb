// Keeping a function's breakpoint away from busy code.
//
// An AMD processor runs all the code in a breakpoint's 64-byte line slowly: a loop that ends just before the
// present function may take from two to five times as long. Samples show whether that is happening. If so,
// the breakpoint moves to an instruction in another line that runs once for each call: further into the
// function, or else the one call that leads to it.
#ifndef PROFSTREAM_RECORD_FRAMES_PLACEMENT_H
#define PROFSTREAM_RECORD_FRAMES_PLACEMENT_H

#include "breakpoints.h"

// Zeroed, it is ready.
struct ps_placement {
    bool is_harmful;        // the breakpoint is beside busy code, and there is nowhere to move it
    uint64_t hits, busy_us; // in all: of any breakpoint, and in the line of this one

    uint64_t function, place, last_place;
    enum { PS_AT_ENTRY, PS_IN_BODY, PS_AT_CALL } stage;
    uint64_t hit_us;
    uint64_t stack_top; // at the first call: the return address
    bool has_other_callers;
    uint32_t samples, busy_samples, recent_hits; // since the last judgement
    bool must_move;
};

// Takes in a hit or a sample. A hit of the moved breakpoint comes back as one of the function.
struct ps_hit ps_placement_add(struct ps_placement *placement, struct ps_hit hit);

// Returns where the breakpoint should be now for the function at this address, which is 0 for none.
uint64_t ps_placement_choose(struct ps_placement *placement, uint64_t function, pid_t pid, uint32_t bits);

#endif
