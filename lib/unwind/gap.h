// The gap search: getting past a frame that no rule covers.
#ifndef PROFSTREAM_UNWIND_GAP_H
#define PROFSTREAM_UNWIND_GAP_H

#include "step.h"

struct ps_crossing {
    uint32_t slot; // of the caller, or PS_NOWHERE if the stack ends here
    enum ps_fit fit;
    bool is_rooted; // the chain from there reaches the thread's start
    bool is_close;  // another choice was almost as good
};

// Forgets the last sample.
void ps_gap_search_start(struct ps_gap_search *search, const struct ps_walk *walk,
                         struct ps_stack_slots *stack);

// Chooses the caller of a frame whose step is not certain. Frames must come from the innermost out.
struct ps_crossing ps_gap_cross(struct ps_gap_search *search, const struct ps_frame_state *state,
                                struct ps_step step);

// Says whether a step needs no search. A height that was read from the code is doubted if it leads to a call
// that cannot have made the frame.
static inline bool ps_step_is_certain(struct ps_step step)
{
    if (step.kind == PS_STEP_CALLER)
        return step.fit != PS_FIT_IMPOSSIBLE || step.is_from_table;
    return step.kind == PS_STEP_INTERRUPTED;
}

// Says whether a frame without a return address is the first of a fiber or a thread, by all that is known.
bool ps_step_is_start(const struct ps_walk *walk, const struct ps_stack_slots *stack,
                      const struct ps_frame_state *state, struct ps_step step);

// Says whether the thread started in this frame's function.
bool ps_is_root(const struct ps_walk *walk, const struct ps_candidate *frame);

#endif
