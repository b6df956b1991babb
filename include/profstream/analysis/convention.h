// Who removes a call's arguments from the stack. In 32-bit code the callee often does, by `ret N`, and the
// code around a call shows what N it expects. That is a type signature, which rules out most targets of a
// pointer.
#ifndef PROFSTREAM_ANALYSIS_CONVENTION_H
#define PROFSTREAM_ANALYSIS_CONVENTION_H

#include "profstream/analysis/code.h"
#include "profstream/x86/decode.h"

// A range of bytes that a callee removes.
struct ps_removal {
    uint16_t least, most; // `ret` has 16 bits for it
};

#define PS_ANY_REMOVAL ((struct ps_removal){0, UINT16_MAX})

static inline bool ps_removals_agree(struct ps_removal a, struct ps_removal b)
{
    return a.least <= b.most && b.least <= a.most;
}

// What the function whose code runs from `rva` to `end` removes.
struct ps_removal ps_removal_of_function(const struct ps_code *code, uint64_t rva, uint64_t end);

// What the code at a return address expects to have been removed, with at most `pushed` bytes of arguments
// pushed.
struct ps_removal ps_removal_expected(const struct ps_image *image, struct ps_decoder *decoder, uint64_t va,
                                      uint64_t pushed);

// Says whether the function at `va` is a helper that builds its caller's frame, as __chkstk and __SEH_prolog
// do.
bool ps_moves_callers_stack(const struct ps_image *image, struct ps_decoder *decoder, uint64_t va);

#endif
