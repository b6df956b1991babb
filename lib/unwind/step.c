// Applying a frame's rule to the recorded slots.
#include "step.h"

#include "profstream/base/alloc.h"
#include "profstream/base/rank.h"

enum {
    MOST_DISPATCHER_BYTES = 4 << 10, // between a dispatcher's stack pointer and the context that it was given
    MOST_SLOTS_IN_RANGE = 32,        // past this, a range of heights settles nothing
};

static uint32_t first_slot_from(const struct ps_stack_slots *stack, uint64_t offset)
{
    return offset ? (uint32_t)PS_RANK(stack->code, stack->code_count, offset, offset - 1) : 0;
}

static uint32_t slot_at(const struct ps_stack_slots *stack, uint64_t offset)
{
    const uint32_t slot = first_slot_from(stack, offset);
    return slot < stack->code_count && stack->code[slot].offset == offset ? slot : PS_NOWHERE;
}

static uint32_t link_at(const struct ps_stack_slots *stack, uint64_t offset)
{
    const size_t rank = PS_RANK(stack->links, stack->link_count, offset, offset);
    return rank && stack->links[rank - 1].offset == offset ? stack->links[rank - 1].target : PS_NOWHERE;
}

static bool is_saved_context(const struct ps_stack_slots *stack, uint32_t slot)
{
    return slot != PS_NOWHERE && stack->code[slot].saved_sp != PS_NOWHERE;
}

// Returns the candidate in a slot, describing it if that is not yet done.
static const struct ps_candidate *slot_candidate(struct ps_stack_slots *stack, uint32_t slot)
{
    struct ps_code_slot *code = &stack->code[slot];
    if (!code->candidate)
        code->candidate = stack->describe(stack->context, code->address, is_saved_context(stack, slot));
    return code->candidate;
}

uint32_t ps_signal_context(const struct ps_stack_slots *stack, uint32_t slot)
{
    // From the return address to the saved IP, in Linux's sigframe for i386, and its rt_sigframe for x86-64
    // and for i386.
    enum { SIGFRAME_32 = 64, RT_SIGFRAME_64 = 176, RT_SIGFRAME_32 = 220 };
    for (uint32_t above = slot + 1; above < stack->code_count; above++) {
        const uint32_t distance = stack->code[above].offset - stack->code[slot].offset;
        if (distance > RT_SIGFRAME_32)
            break;
        const bool fits_32 = stack->bits != 64 && (distance == SIGFRAME_32 || distance == RT_SIGFRAME_32);
        const bool fits_64 = stack->bits != 32 && distance == RT_SIGFRAME_64;
        if (is_saved_context(stack, above) && (fits_32 || fits_64))
            return above;
    }
    return PS_NOWHERE;
}

struct ps_frame_state ps_state_at(struct ps_stack_slots *stack, uint32_t slot)
{
    const struct ps_code_slot *code = &stack->code[slot];
    struct ps_frame_state state = {slot_candidate(stack, slot), .signal_slot = PS_NOWHERE};
    if (is_saved_context(stack, slot)) {
        state.sp = code->saved_sp;
        state.fp = code->saved_fp;
        state.first_slot = first_slot_from(stack, state.sp);
        return state;
    }
    state.sp = code->offset + state.frame->word_bytes;
    state.first_slot = slot + 1;
    if (!state.frame->call.reach)
        state.signal_slot = ps_signal_context(stack, slot);
    // A callee that saves the frame pointer mostly does so first, just below its return address.
    state.fp = link_at(stack, (uint64_t)code->offset - state.frame->word_bytes);
    state.is_fp_guessed = true;
    return state;
}

struct ps_frame_state ps_state_of_caller(struct ps_stack_slots *stack, const struct ps_frame_state *inner,
                                         uint32_t slot)
{
    struct ps_frame_state state = ps_state_at(stack, slot);
    const struct ps_frame_rule *rule = &inner->frame->rule;
    if (is_saved_context(stack, slot))
        return state;
    const int64_t saved_at = (int64_t)stack->code[slot].offset + rule->callers_fp_at;
    // An epilogue has already restored a register whose slot lies below the stack pointer.
    if (rule->callers_fp == PS_FP_IN_REGISTER ||
        (rule->callers_fp == PS_FP_ON_STACK && saved_at < inner->sp)) {
        state.fp = inner->fp;
        state.is_fp_guessed = inner->is_fp_guessed;
    } else if (rule->callers_fp == PS_FP_ON_STACK) {
        state.fp = link_at(stack, (uint64_t)saved_at);
        state.is_fp_guessed = false;
    } else if (inner->fp != PS_NOWHERE && inner->fp < state.sp) {
        // A function that realigns its stack before it builds its frame still links that frame
        // to its caller's.
        state.fp = link_at(stack, inner->fp);
        state.is_fp_guessed = inner->is_fp_guessed || !rule->fp_slack;
    } else if (state.fp == PS_NOWHERE) {
        state.fp = inner->fp;
    }
    return state;
}

static struct ps_step step_to_slot(struct ps_stack_slots *stack, const struct ps_frame_state *state,
                                   uint32_t slot)
{
    if (slot == PS_NOWHERE || is_saved_context(stack, slot))
        return (struct ps_step){.kind = PS_STEP_EMPTY};
    const struct ps_candidate *site = slot_candidate(stack, slot);
    if (!site->call.reach && ps_signal_context(stack, slot) != PS_NOWHERE)
        return (struct ps_step){.kind = PS_STEP_CALLER, .slot = slot, .fit = PS_FIT_POSSIBLE};
    const enum ps_fit fit = ps_fit_of(site, state->frame);
    if (site->follows_no_call || (site->may_be_pointer && fit == PS_FIT_IMPOSSIBLE && state->frame->is_taken))
        return (struct ps_step){.kind = PS_STEP_PLANTED};
    return (struct ps_step){.kind = PS_STEP_CALLER, .slot = slot, .fit = fit};
}

static bool is_plausible(struct ps_step step)
{
    return step.kind == PS_STEP_CALLER && step.fit != PS_FIT_IMPOSSIBLE;
}

// A function that aligns its stack first puts a copy of its return address just above its saved frame
// pointer. Returns the slot of the original, which the caller's stack pointer follows from.
static uint32_t original_of_copy(const struct ps_stack_slots *stack, const struct ps_frame_state *state)
{
    const struct ps_frame_rule *rule = &state->frame->rule;
    const uint64_t least = (uint64_t)((int64_t)state->fp + rule->above_fp);
    const uint32_t copy = slot_at(stack, (uint64_t)state->fp + state->frame->word_bytes);
    uint32_t original = PS_NOWHERE;
    for (uint32_t slot = first_slot_from(stack, least);
         copy != PS_NOWHERE && slot < stack->code_count && stack->code[slot].offset <= least + rule->fp_slack;
         slot++)
        if (stack->code[slot].address == stack->code[copy].address)
            original = slot;
    return original;
}

static struct ps_step step_by_frame_pointer(struct ps_stack_slots *stack, const struct ps_frame_state *state)
{
    const struct ps_frame_rule *rule = &state->frame->rule;
    const int64_t height = (int64_t)state->fp + rule->above_fp - state->sp;
    if (!rule->has_fp || state->fp == PS_NOWHERE || height < 0)
        return (struct ps_step){0};
    if (rule->fp_slack) {
        const uint32_t original = original_of_copy(stack, state);
        return original == PS_NOWHERE ? (struct ps_step){0} : step_to_slot(stack, state, original);
    }
    const struct ps_step step = step_to_slot(stack, state, slot_at(stack, state->sp + (uint64_t)height));
    // An interpreter may use the register for something else, or leave it to a frame further out.
    if (state->frame->never_returns)
        return step.kind == PS_STEP_CALLER && !stack->code[step.slot].candidate->function
                   ? step
                   : (struct ps_step){0};
    if (!state->is_fp_guessed)
        return step;
    // A guess may be the frame pointer of a frame further out, so something else must bear it out.
    const bool is_in_range = rule->has_height && height >= rule->least && height <= rule->most;
    if (is_plausible(step) && (is_in_range || step.fit == PS_FIT_PROVED))
        return step;
    return (struct ps_step){0};
}

// A range of heights settles the step if the code confirms one of them, or if it holds only one return
// address, or only one that fits and that one is proved.
static struct ps_step step_by_range(struct ps_stack_slots *stack, const struct ps_frame_state *state)
{
    const struct ps_frame_rule *rule = &state->frame->rule;
    const uint64_t sp = state->sp;
    if (rule->is_confirmed) {
        const struct ps_step likely = step_to_slot(stack, state, slot_at(stack, sp + rule->likely));
        if (is_plausible(likely))
            return likely;
    }
    const uint32_t first = first_slot_from(stack, sp + rule->least);
    const uint32_t end = first_slot_from(stack, sp + rule->most + 1);
    if (first == end)
        return (struct ps_step){.kind = PS_STEP_EMPTY};
    struct ps_step found = {0};
    uint32_t calls = 0;
    for (uint32_t slot = first; slot < end && end - first <= MOST_SLOTS_IN_RANGE; slot++) {
        const struct ps_step step = step_to_slot(stack, state, slot);
        calls += step.kind == PS_STEP_CALLER;
        if (!is_plausible(step))
            continue;
        if (found.kind == PS_STEP_CALLER)
            return (struct ps_step){0};
        found = step;
    }
    return calls == 1 || found.fit == PS_FIT_PROVED ? found : (struct ps_step){0};
}

static struct ps_step step_to_saved_context(const struct ps_stack_slots *stack,
                                            const struct ps_frame_state *state)
{
    for (uint32_t slot = first_slot_from(stack, (uint64_t)state->sp + state->frame->rule.least);
         slot < stack->code_count && stack->code[slot].offset - state->sp < MOST_DISPATCHER_BYTES; slot++)
        if (is_saved_context(stack, slot))
            return (struct ps_step){.kind = PS_STEP_INTERRUPTED, .slot = slot, .fit = PS_FIT_PROVED};
    return (struct ps_step){0};
}

// In order of trust: the frame pointer, unless it is a guess; an exact height; a guessed frame pointer; and a
// range of heights. A step to a plausible caller goes before any that finds none.
static struct ps_step step_to_caller(struct ps_stack_slots *stack, const struct ps_frame_state *state)
{
    const struct ps_frame_rule *rule = &state->frame->rule;
    struct ps_step by_fp = step_by_frame_pointer(stack, state);
    by_fp.is_from_table = rule->is_from_table;
    if (is_plausible(by_fp) && !state->is_fp_guessed)
        return by_fp;

    if (rule->has_height && rule->least == rule->most) {
        struct ps_step by_height =
            step_to_slot(stack, state, slot_at(stack, (uint64_t)state->sp + rule->likely));
        // A table that goes by the frame pointer has borrowed its height from the code.
        by_height.is_from_table = rule->is_from_table && !rule->has_fp;
        return by_fp.kind == PS_STEP_CALLER && !is_plausible(by_height) ? by_fp : by_height;
    }
    if (by_fp.kind == PS_STEP_CALLER || !rule->has_height)
        return by_fp;
    const struct ps_step by_range = step_by_range(stack, state);
    return by_range.kind == PS_STEP_CALLER || by_fp.kind == PS_STEP_UNKNOWN ? by_range : by_fp;
}

struct ps_step ps_step_by_rule(struct ps_stack_slots *stack, const struct ps_frame_state *state)
{
    const struct ps_frame_rule *rule = &state->frame->rule;
    if (state->signal_slot != PS_NOWHERE)
        return (struct ps_step){
            .kind = PS_STEP_INTERRUPTED, .slot = state->signal_slot, .fit = PS_FIT_PROVED};
    if (rule->kind == PS_RULE_OUTERMOST)
        return (struct ps_step){.kind = PS_STEP_OUTERMOST};
    if (rule->kind == PS_RULE_DISPATCHER)
        return step_to_saved_context(stack, state);
    return step_to_caller(stack, state);
}
