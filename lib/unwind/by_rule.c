// Unwinding by rule.
//
// If the size of a frame is known at its instruction, its return address is the word that far above the stack
// pointer, and every word before that one is stale. The caller's stack pointer is just above the word, and
// the caller's rule leads on from there. With these words, and a leaf whose frame is 0x18 bytes:
//
//     0x08 in old_load   stale, since the leaf's return address is at 0x18
//     0x18 in draw       whose frame is 0x20 bytes, so the next is at 0x18 + 8 + 0x20
//     0x40 in main
//
// rules.c finds the rules, step.c applies one, and gap.c gets past a frame that has none.
#include "profstream/unwind/by_rule.h"

#include "gap.h"

static void add_caller(struct ps_walk *walk, const struct ps_frame_state *state)
{
    // Nothing calls the trampoline that ends a signal handler, and it calls nothing.
    if (state->signal_slot != PS_NOWHERE)
        return;
    walk->callers[walk->caller_count++] = walk->candidate_count;
    walk->candidates[walk->candidate_count++] = state->frame;
}

// Moves `*state` to the caller that the search finds. Returns false if the stack ends.
static bool cross_gap(struct ps_walk *walk, struct ps_stack_slots *stack, struct ps_gap_search *search,
                      struct ps_frame_state *state, struct ps_step step, bool has_met_root)
{
    if (has_met_root && step.kind != PS_STEP_UNKNOWN && step.kind != PS_STEP_CALLER)
        return false;
    const struct ps_crossing crossing = ps_gap_cross(search, state, step);
    // The stack is whole, unless the start function was entered a second time.
    if (has_met_root && (!crossing.is_rooted || crossing.is_close || crossing.fit == PS_FIT_IMPOSSIBLE))
        return false;
    const bool is_start = ps_step_is_start(walk, stack, state, step);
    walk->is_close_guess |= crossing.is_close;
    if (crossing.slot == PS_NOWHERE) {
        walk->is_by_rule &= is_start;
        walk->is_broken |= !is_start && ps_walk_needs_root(walk);
        return false;
    }
    if (step.kind == PS_STEP_CALLER && crossing.slot == step.slot) {
        *state = ps_state_of_caller(stack, state, crossing.slot);
        return true;
    }
    walk->is_by_rule = false;
    walk->is_broken |= crossing.fit == PS_FIT_IMPOSSIBLE;
    // A table that is overruled means that something unknown made the call, such as code that the recorder
    // had not yet seen. Heights are simply wrong for hand-written code that moves its stack.
    walk->is_close_guess |= is_start && (step.is_from_table || crossing.fit != PS_FIT_PROVED);
    *state = ps_state_of_caller(stack, state, crossing.slot);
    state->is_fp_guessed = true;
    return true;
}

void ps_unwind_by_rule(struct ps_walk *walk, struct ps_stack_slots *stack, struct ps_gap_search *search)
{
    struct ps_frame_state state = {walk->candidates[0], .fp = stack->fp, .signal_slot = PS_NOWHERE};
    walk->is_by_rule = true;
    ps_gap_search_start(search, walk, stack);
    bool has_met_root = false;
    for (;;) {
        has_met_root |= ps_is_root(walk, state.frame);
        const struct ps_step step = ps_step_by_rule(stack, &state);
        if (ps_step_is_certain(step))
            state = ps_state_of_caller(stack, &state, step.slot);
        else if (!cross_gap(walk, stack, search, &state, step, has_met_root))
            break;
        add_caller(walk, &state);
    }
    // The search had the offsets to go by, so a doubt that is left is a reason to distrust the stack.
    walk->is_broken |= walk->is_close_guess;
    walk->is_by_rule &= !walk->is_broken;
}
