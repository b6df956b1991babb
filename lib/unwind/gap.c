// The gap search.
//
// Some frames have no rule: their module's file is missing, their code was made at run time and never
// returns, or their frame pointer is lost. Any word above such a frame might be its return address. The true
// one starts a chain in which each frame's rule lands on the next return address, out to the thread's start;
// a stale one soon lands on nothing, or on a call that cannot lead to it. So each word gets the score of the
// best chain that starts at it, worked out from the outermost word inward, and the search crosses the gap to
// the best of them.
//
//     offset  word          its rule lands on          score
//     0x90    in _start     (the thread's start)       1000
//     0x60    in main       0x90, which calls main     1100
//     0x40    in draw       0x60, which calls draw     1200   <- the caller
//     0x18    in old_load   0x38, which is empty       below 1000, as it needs another crossing
#include "gap.h"

#include "profstream/base/alloc.h"

enum {
    WINDOW_SLOTS = 192, // that are scored at first. Modules that only words beyond them point to are not read
    CROSSING_SLOTS = 96, // that a crossing tries one by one

    SCORE_ROOT = 1000,         // the chain reaches the thread's start, or runs on past the window
    SCORE_FIBER_START = 500,   // it ends in a function that was started without a call
    SCORE_LOOSE_END = -100,    // it just ends
    SCORE_PASSED_WORD = -10,   // for each return address that a crossing passes over
    SCORE_MOST_PASSED = -120,  // since some frames are very large
    SCORE_FRAME_POINTER = 100, // the frame pointer that we hold points at the slot
    SCORE_IN_RANGE = 70,       // the slot is within the frame's range of heights
    SCORE_SCRIPT_ENTRY = 100,  // a frame of generated code ends just at the slot
    SCORE_UNCHECKED = -80, // the word points into code that we do not have, so it may be no return address
    SCORE_SIGNAL = -150,   // the frames of past signals stay on the stack, whole
    CLOSE_MARGIN = 60,
};

// By enum ps_fit.
static const int32_t score_in_place[] = {-60, 30, 100};
static const int32_t score_crossing[] = {-300, -20, 70};

// The best chain from a frame outward.
struct chain {
    int32_t score;
    bool is_rooted;
    bool exists; // a slot that can be no frame starts none
};

struct ps_gap_search {
    const struct ps_walk *walk;
    struct ps_stack_slots *stack;
    const struct ps_candidate *hooked; // the frame that a trampoline led to, if the gap is one
    uint32_t end;                      // of the slots that are scored
    struct chain chains[PS_MAX_WORDS];
    uint32_t best_from[PS_MAX_WORDS]; // for each slot, the best chain's slot at or above it, or PS_NOWHERE
};

struct choice {
    struct chain chain;
    struct ps_crossing crossing;
    int32_t runner_up;
};

struct ps_gap_search *ps_gap_search_create(void)
{
    return ps_alloc(1, sizeof(struct ps_gap_search));
}

void ps_gap_search_destroy(struct ps_gap_search *search)
{
    free(search);
}

void ps_gap_search_start(struct ps_gap_search *search, const struct ps_walk *walk,
                         struct ps_stack_slots *stack)
{
    search->walk = walk;
    search->stack = stack;
    search->end = 0;
    search->hooked = NULL;
}

bool ps_is_root(const struct ps_walk *walk, const struct ps_candidate *frame)
{
    return frame->is_thread_start || frame->rule.kind == PS_RULE_OUTERMOST ||
           (walk->root && frame->function && ps_node_leads_to(walk->root, frame->function));
}

bool ps_step_is_start(const struct ps_walk *walk, const struct ps_stack_slots *stack,
                      const struct ps_frame_state *state, struct ps_step step)
{
    if (!state->frame->is_taken)
        return false;
    return step.kind == PS_STEP_PLANTED ||
           (step.kind == PS_STEP_EMPTY && stack->has_all_code && !walk->is_cut_short);
}

// A hook is entered by a call that names the function which it hooks, and later calls that function itself.
static int32_t score_step(const struct ps_gap_search *search, const struct ps_frame_state *state,
                          struct ps_step step)
{
    const bool is_hook = step.fit == PS_FIT_IMPOSSIBLE && search->hooked && state->frame->is_taken &&
                         ps_fit_of(search->stack->code[step.slot].candidate, search->hooked) == PS_FIT_PROVED;
    return score_in_place[is_hook ? PS_FIT_PROVED : step.fit];
}

// A chain that runs on past the window is taken to be rooted.
static struct chain chain_at(const struct ps_gap_search *search, uint32_t slot)
{
    return slot < search->end ? search->chains[slot] : (struct chain){SCORE_ROOT, true, true};
}

static void consider(const struct ps_gap_search *search, struct choice *best, uint32_t slot, enum ps_fit fit,
                     int32_t link_score)
{
    const struct ps_code_slot *slots = search->stack->code;
    struct chain chain = chain_at(search, slot);
    chain.score += link_score;
    // A copy of the same return address gives the same stack.
    const uint32_t held = best->crossing.slot;
    const bool is_rival = held == PS_NOWHERE || slots[held].address != slots[slot].address;
    if (is_rival)
        best->runner_up = PS_MAX(best->runner_up, PS_MIN(chain.score, best->chain.score));
    if (chain.score > best->chain.score) {
        best->chain = chain;
        best->crossing = (struct ps_crossing){.slot = slot, .fit = fit};
    }
}

// Returns what the frame's rule, such as it is, adds for a return address in the slot.
static int32_t score_place(const struct ps_frame_state *state, const struct ps_code_slot *slot)
{
    const struct ps_frame_rule *rule = &state->frame->rule;
    const uint32_t height = slot->offset - state->sp;
    const int64_t above_fp = (int64_t)slot->offset - state->fp;
    int32_t score = 0;
    if (rule->has_height && height >= rule->least && height <= rule->most)
        score += SCORE_IN_RANGE;
    // A stub that only jumps onward has no frame.
    if (state->frame->never_returns && slot->offset == 0)
        score += SCORE_IN_RANGE;
    if (state->fp != PS_NOWHERE && rule->has_fp && above_fp == rule->above_fp)
        score += SCORE_FRAME_POINTER;
    return score;
}

// Code that never returns runs in the frame of an interpreter, which jumped to it through a pointer. Few
// functions do that, so a call that names one is as good as proved, and a call that names any other is stale.
static enum ps_fit fit_of_crossing(const struct ps_stack_slots *stack, const struct ps_candidate *site,
                                   const struct ps_candidate *inner)
{
    if (!inner->never_returns || !site->call.reach)
        return ps_fit_of(site, inner);
    const struct ps_function_node *export = stack->find_export(stack->context, site);
    const struct ps_reach *reach = export ? ps_node_reach(export) : site->call.reach;
    if (reach && reach->has_pointer && !reach->has_slot && reach->function_count > 0)
        return PS_FIT_PROVED;
    return export && reach && !reach->import_count && !reach->is_unknown ? PS_FIT_IMPOSSIBLE
                                                                         : ps_fit_of(site, inner);
}

// If the slot holds generated code whose frame ends just at a call in a module, as does that of the wrapper
// through which a runtime enters a script, returns the slot of that call. Otherwise returns PS_NOWHERE.
static uint32_t call_into_script(struct ps_stack_slots *stack, uint32_t slot)
{
    const struct ps_frame_state state = ps_state_at(stack, slot);
    if (state.frame->function || !state.frame->rule.has_height)
        return PS_NOWHERE;
    const struct ps_step step = ps_step_by_rule(stack, &state);
    const bool fits = step.kind == PS_STEP_CALLER && step.fit != PS_FIT_IMPOSSIBLE;
    return fits && stack->code[step.slot].candidate->call.reach ? step.slot : PS_NOWHERE;
}

// What a crossing must have, to overrule a rule which says that the stack ends here.
struct demands {
    bool needs_root, needs_proof;
};

static void try_crossing(const struct ps_gap_search *search, struct choice *best,
                         const struct ps_frame_state *state, uint32_t slot, struct demands demands,
                         int32_t passed_score)
{
    const struct ps_code_slot *code = &search->stack->code[slot];
    const struct ps_candidate *site = code->candidate;
    if (code->saved_sp != PS_NOWHERE || (demands.needs_root && !search->chains[slot].is_rooted))
        return;
    int32_t score = PS_MAX(passed_score, SCORE_MOST_PASSED) + score_place(state, code);
    enum ps_fit fit = fit_of_crossing(search->stack, site, state->frame);
    const uint32_t entry = state->frame->never_returns ? call_into_script(search->stack, slot) : PS_NOWHERE;
    if (entry != PS_NOWHERE)
        consider(search, best, entry, PS_FIT_POSSIBLE, score + SCORE_SCRIPT_ENTRY);
    if (!site->call.reach) {
        const bool is_signal = ps_signal_context(search->stack, slot) != PS_NOWHERE;
        if (!is_signal && !site->function && !state->frame->function)
            return;
        score += is_signal ? SCORE_SIGNAL : SCORE_UNCHECKED;
    }
    if (!demands.needs_proof || fit == PS_FIT_PROVED)
        consider(search, best, slot, fit, score + score_crossing[fit]);
}

static struct choice choose(const struct ps_gap_search *search, const struct ps_frame_state *state,
                            struct ps_step step)
{
    const bool is_start = ps_step_is_start(search->walk, search->stack, state, step);
    struct choice best = {
        .chain = {.score = is_start ? SCORE_FIBER_START : SCORE_LOOSE_END, .exists = true},
        .crossing = {.slot = PS_NOWHERE},
        .runner_up = INT32_MIN / 2,
    };
    if (step.kind == PS_STEP_CALLER)
        consider(search, &best, step.slot, step.fit, score_step(search, state, step));

    // Above a fiber's stack may lie another fiber's, which is just as good a chain.
    const bool is_trusted = step.kind == PS_STEP_PLANTED || step.is_from_table;
    const struct demands demands = {.needs_root = is_start, .needs_proof = is_start && is_trusted};
    int32_t passed_score = 0;
    uint32_t slot = state->first_slot;
    for (; slot < search->end && slot - state->first_slot < CROSSING_SLOTS; slot++) {
        if (!search->chains[slot].exists)
            continue;
        try_crossing(search, &best, state, slot, demands, passed_score);
        passed_score += search->stack->code[slot].candidate->call.reach ? SCORE_PASSED_WORD : 0;
    }
    if (slot < search->end && search->best_from[slot] != PS_NOWHERE)
        try_crossing(search, &best, state, search->best_from[slot], demands, passed_score);
    return best;
}

static struct chain score_slot(const struct ps_gap_search *search, uint32_t slot)
{
    const struct ps_frame_state state = ps_state_at(search->stack, slot);
    if (state.frame->follows_no_call && state.signal_slot == PS_NOWHERE)
        return (struct chain){0};
    if (ps_is_root(search->walk, state.frame))
        return (struct chain){SCORE_ROOT, true, true};
    const struct ps_step step = ps_step_by_rule(search->stack, &state);
    if (!ps_step_is_certain(step))
        return choose(search, &state, step).chain;
    struct chain chain = chain_at(search, step.slot);
    chain.score += score_step(search, &state, step);
    return chain;
}

static void score_slots(struct ps_gap_search *search, uint32_t first, uint32_t end)
{
    search->end = end;
    uint32_t best = PS_NOWHERE;
    for (uint32_t slot = end; slot-- > first;) {
        const struct chain chain = search->chains[slot] = score_slot(search, slot);
        const bool is_site = chain.exists && search->stack->code[slot].candidate->call.reach;
        if (is_site && (best == PS_NOWHERE || chain.score > search->chains[best].score))
            best = slot;
        search->best_from[slot] = best;
    }
}

struct ps_crossing ps_gap_cross(struct ps_gap_search *search, const struct ps_frame_state *state,
                                struct ps_step step)
{
    const uint32_t first = state->first_slot, count = search->stack->code_count;
    const struct ps_walk *walk = search->walk;
    const bool is_trampoline =
        !state->frame->function && !state->frame->foreign.module && walk->candidate_count > 1;
    if (is_trampoline && walk->candidates[walk->candidate_count - 2]->function) {
        // Only the first such gap scores the slots anew, which keeps the search linear.
        search->end = search->hooked ? search->end : 0;
        search->hooked = walk->candidates[walk->candidate_count - 2];
    }
    if (search->end < PS_MIN(first + WINDOW_SLOTS / 2, count))
        score_slots(search, first, PS_MIN(first + WINDOW_SLOTS, count));
    struct choice best = choose(search, state, step);
    if (search->end < count && (!best.chain.is_rooted || best.crossing.fit == PS_FIT_IMPOSSIBLE)) {
        score_slots(search, first, count);
        best = choose(search, state, step);
    }
    best.crossing.is_rooted = best.chain.is_rooted;
    best.crossing.is_close = best.chain.score - best.runner_up < CLOSE_MARGIN;
    return best.crossing;
}
