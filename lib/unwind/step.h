// One step of unwinding: from a frame, by its rule, to the slot that holds its caller.
#ifndef PROFSTREAM_UNWIND_STEP_H
#define PROFSTREAM_UNWIND_STEP_H

#include "fit.h"
#include "profstream/unwind/by_rule.h"

// A frame and its registers.
struct ps_frame_state {
    const struct ps_candidate *frame;
    uint32_t sp, fp;      // `fp` may be PS_NOWHERE
    uint32_t first_slot;  // the first code slot at or above `sp`
    uint32_t signal_slot; // if the frame is the trampoline that ends a signal handler, its saved context
    bool is_fp_guessed;
};

enum ps_step_kind {
    PS_STEP_UNKNOWN,     // no rule settles it
    PS_STEP_CALLER,      // the slot holds the return address
    PS_STEP_INTERRUPTED, // the slot holds the IP of a saved context
    PS_STEP_OUTERMOST,   // the rule says that there is no caller
    PS_STEP_EMPTY,       // where the return address belongs, there is no address of code
    PS_STEP_PLANTED,     // there is one, but no call put it there, as at the start of a fiber
};

struct ps_step {
    enum ps_step_kind kind;
    uint32_t slot;
    enum ps_fit fit;    // of a caller
    bool is_from_table; // the compiler's word led there, and not our reading of the code
};

struct ps_step ps_step_by_rule(struct ps_stack_slots *stack, const struct ps_frame_state *state);

// If the slot holds the return address that the kernel gives a signal handler, returns the slot of the
// interrupted IP. Otherwise returns PS_NOWHERE.
uint32_t ps_signal_context(const struct ps_stack_slots *stack, uint32_t slot);

// Returns the state of the frame in a slot, with a guess at its frame pointer.
struct ps_frame_state ps_state_at(struct ps_stack_slots *stack, uint32_t slot);

// The same for the caller of `inner`, whose rule may say where the frame pointer is.
struct ps_frame_state ps_state_of_caller(struct ps_stack_slots *stack, const struct ps_frame_state *inner,
                                         uint32_t slot);

#endif
