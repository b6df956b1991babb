// The shape of a function's stack frame at one instruction, worked out from its code.
#ifndef PROFSTREAM_ANALYSIS_STACK_FRAME_H
#define PROFSTREAM_ANALYSIS_STACK_FRAME_H

#include "profstream/analysis/convention.h"
#include "profstream/analysis/functions.h"

// All in bytes.
struct ps_stack_frame {
    uint32_t size;  // the most that can lie between the stack pointer and the function's return address
    uint16_t slack; // how much less it may be, where callees may have removed their arguments
    uint16_t loose; // how much of it was reserved and not pushed: only there can stale words survive
    struct ps_removal removes; // of its own arguments, when it returns
    struct ps_removal expects; // of the callee, at a call
    bool is_known;             // the first three are
};

struct ps_stack_frames;

// `code` and `table` must outlive the result, unchanged.
struct ps_stack_frames *ps_stack_frames_create(const struct ps_code *code, const struct ps_functions *table);
void ps_stack_frames_destroy(struct ps_stack_frames *frames);

// Returns the frame as it is before the instruction at `va`, in the function of that index. Each function is
// decoded when it is first asked about.
struct ps_stack_frame ps_stack_frame_at(struct ps_stack_frames *frames, uint32_t function, uint64_t va);

#endif
