// What one instruction does to the stack pointer and the frame pointer.
#ifndef PROFSTREAM_ANALYSIS_STACK_EFFECTS_H
#define PROFSTREAM_ANALYSIS_STACK_EFFECTS_H

#include "callees.h"
#include "heights.h"

// A height, given as that of an unknown (see heights.h) and a difference from it.
struct ps_stack_place {
    uint32_t unknown;
    int32_t difference;
};

enum ps_fp_use { PS_FP_IS_CALLERS, PS_FP_IS_IN_FRAME, PS_FP_IS_OTHER };

// What is known on the way along one path through a function.
struct ps_path_state {
    enum ps_fp_use fp_use;
    struct ps_stack_place fp; // where it points, if that is in the frame
    bool has_saved_fp;
    struct ps_stack_place saved_fp; // where the caller's lies

    int32_t arguments;        // bytes that were pushed for calls and not yet removed
    uint32_t pushed;          // bytes of the frame that pushes wrote
    uint32_t first_push, eax; // constants that the compiler's helpers take as sizes, or 0
    uint16_t saved_registers; // a bit each
    bool has_reserved, has_called;
};

// The height after an instruction.
struct ps_stack_effect {
    bool is_known; // false if the stack pointer is loaded from somewhere that we do not follow
    enum ps_constraint_kind kind;
    struct ps_stack_place place;
};

// Applies the instruction at `va`, before which the height is the unknown `here`, to `state`.
struct ps_stack_effect ps_stack_effect_of(struct ps_callees *callees,
                                          const struct ps_instruction *instruction, uint64_t va,
                                          uint32_t here, struct ps_path_state *state);

#endif
