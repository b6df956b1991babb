// The shape of a function's stack frame at one instruction, worked out from its code.
#ifndef PROFSTREAM_ANALYSIS_STACK_FRAME_H
#define PROFSTREAM_ANALYSIS_STACK_FRAME_H

#include "profstream/analysis/analysis.h"
#include "profstream/image/unwind_tables.h"
#include "profstream/x86/decode.h"

// How many bytes of arguments a callee removes from the stack. In 32-bit code it often does, by `ret N`, and
// the caller's code shows which N it expects. That rules out most targets of a call through a pointer.
struct ps_removal {
    uint16_t least, most; // `ret` has 16 bits for it
};

#define PS_ANY_REMOVAL ((struct ps_removal){0, UINT16_MAX})

static inline bool ps_removals_agree(struct ps_removal a, struct ps_removal b)
{
    return a.least <= b.most && b.least <= a.most;
}

struct ps_stack_frame {
    struct ps_frame_rule rule;
    uint32_t pushed; // the bytes that pushes wrote. Stale words survive only in the rest of the frame
    struct ps_removal removes; // of its own arguments, when it returns
    struct ps_removal expects; // of the callee, at a call
};

// Traces each function when it is first asked about, and keeps the result in the analysis. Each thread needs
// its own.
struct ps_frame_tracer;

// The arguments must outlive the result.
struct ps_frame_tracer *ps_frame_tracer_create(const struct ps_analysis *analysis,
                                               struct ps_unwind_tables *tables, struct ps_decoder *decoder);
void ps_frame_tracer_destroy(struct ps_frame_tracer *tracer);

// Returns the frame as it is before the instruction that holds `va` runs, in `function`.
struct ps_stack_frame ps_stack_frame_at(struct ps_frame_tracer *tracer, const struct ps_function *function,
                                        uint64_t va);

#endif
