// Solving for stack heights: how far below its return address a function's stack pointer is
// at each instruction.
#ifndef PROFSTREAM_ANALYSIS_HEIGHTS_H
#define PROFSTREAM_ANALYSIS_HEIGHTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The unknown whose height is 0 by definition.
enum { PS_HEIGHT_ZERO = 0 };

enum ps_constraint_kind {
    // height[to] = height[from] + difference. Where these contradict each other, the earlier kind holds.
    PS_CONSTRAINT_INSTRUCTION,
    PS_CONSTRAINT_ENTRY,
    PS_CONSTRAINT_EXIT,
    PS_CONSTRAINT_AFTER_CALL, // that may not return
    PS_CONSTRAINT_UNSURE,     // where the code is entered in a way that we can only guess

    PS_CONSTRAINT_REMOVAL, // a callee may lower the height by any amount; `difference` is the likely one
    PS_CONSTRAINT_ALIGN,   // the height rises by up to `difference`
    PS_CONSTRAINT_ALLOCA,  // it rises by an amount that is only known at run time
};

struct ps_constraint {
    enum ps_constraint_kind kind;
    uint32_t from, to;
    int32_t difference;
};

struct ps_height {
    bool is_known;
    bool is_confirmed; // `likely` is exact, or follows from likely removals that agree on every path
    int32_t least, likely, most;
};

// Returns the height of each of `count` unknowns, for the caller to free.
struct ps_height *ps_heights_solve(uint32_t count, const struct ps_constraint *constraints,
                                   size_t constraint_count);

#endif
