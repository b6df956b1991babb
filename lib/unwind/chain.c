// The chain search.
//
// Without offsets, all that tells a live return address from a stale one is whether its call can have led to
// the frame inside it. Take a leaf in `draw` and these words, innermost first:
//
//     in load, after `call read`;  in render, after `call draw`;  in main, after `call render`
//
// The first cannot lead to `draw`, so the best chain is main, render, draw, and the word in `load` is stale.
// weights.h says what each kind of link is worth.
//
// Going outward, the search finds for each return address the best chain that has it as its outermost frame.
// The frame inside it must be one that its call can reach, so it need not try every earlier word: only the
// last few, and the best, of each function that the call names, and of the functions whose address is taken.
// That keeps it linear.
#include "profstream/unwind/chain.h"

#include "links.h"
#include "profstream/base/alloc.h"
#include "weights.h"

enum { RECENT_CANDIDATES = 8, BROKEN_BIT = 1 << 30 };

// `index` is that of the chain's outermost frame.
struct chain {
    int32_t score;
    uint32_t index;
};

// The best chain inside one return address.
struct link {
    struct chain chain;
    int32_t runner_up; // the score of the best rival
};

struct search {
    struct ps_walk *walk;
    struct chain any, taken; // the best so far
    uint32_t last_taken;     // one more than its index, or 0
};

// Of equal chains, the one with the innermost words wins.
static void consider(struct chain *best, uint32_t index, int32_t score)
{
    if (score > best->score || (score == best->score && index < best->index))
        *best = (struct chain){score, index};
}

// Two links are rivals if they lead to different functions, and not only to two words in one.
static void consider_link(const struct ps_walk *walk, struct link *best, uint32_t inner, int32_t score)
{
    const int32_t worse = PS_MIN(score, best->chain.score);
    if (worse > best->runner_up && walk->candidates[inner]->function !=
                                       walk->candidates[best->chain.index & ~(uint32_t)BROKEN_BIT]->function)
        best->runner_up = worse;
    consider(&best->chain, inner, score);
}

static void try_link(const struct ps_walk *walk, struct link *best, uint32_t inner, uint32_t outer,
                     int32_t weight)
{
    consider_link(walk, best, inner, walk->states[inner].score + ps_link_proven(walk, inner, outer, weight));
}

static void try_function(const struct ps_walk *walk, struct link *best,
                         const struct ps_function_node *function, uint32_t outer, int32_t weight)
{
    uint32_t after = function->last_index + 1;
    for (int tried = 0; after && tried < RECENT_CANDIDATES;
         tried++, after = walk->states[after - 1].same_before)
        try_link(walk, best, after - 1, outer, weight);
    if (function->best_index < after)
        try_link(walk, best, function->best_index, outer, weight);
}

static void try_reach(const struct ps_walk *walk, struct link *best, const struct ps_module_cache *module,
                      const struct ps_reach *reach, uint32_t outer, int32_t first_weight)
{
    for (uint32_t i = 0; i < reach->function_count; i++) {
        const struct ps_function_node *function = ps_node_if_met(module, reach->functions[i]);
        if (function && function->stamp == walk->stamp)
            try_function(walk, best, function, outer, i ? PS_WEIGHT_TAIL : first_weight);
    }
}

static void try_pointer(const struct ps_walk *walk, struct link *best, uint32_t inner, uint32_t outer)
{
    consider_link(walk, best, inner, walk->states[inner].score + ps_link_by_pointer(walk, inner, outer));
}

static void try_taken(const struct search *search, struct link *best, uint32_t outer)
{
    const struct ps_walk *walk = search->walk;
    uint32_t after = search->last_taken;
    for (int tried = 0; after && tried < RECENT_CANDIDATES;
         tried++, after = walk->states[after - 1].taken_before)
        try_pointer(walk, best, after - 1, outer);
    if (search->taken.index < after)
        try_pointer(walk, best, search->taken.index, outer);
}

// Returns the best chain that ends at `outer`, by the candidate inside it.
static struct link best_link(const struct search *search, uint32_t outer)
{
    const struct ps_walk *walk = search->walk;
    const struct ps_candidate *site = walk->candidates[outer];
    const struct ps_reach *reach = site->call.reach;
    struct link best = {{search->any.score + PS_WEIGHT_BROKEN, search->any.index | BROKEN_BIT}, PS_NO_LINK};
    if (site->has_one_callee) {
        if (site->first_callee->stamp == walk->stamp)
            try_function(walk, &best, site->first_callee, outer, PS_WEIGHT_DIRECT);
        return best;
    }
    try_reach(walk, &best, site->function->module, reach, outer,
              site->call.is_direct ? PS_WEIGHT_DIRECT : PS_WEIGHT_TAIL);
    if (site->callee)
        try_reach(walk, &best, site->callee->module, ps_node_reach(site->callee), outer, PS_WEIGHT_DIRECT);
    if (ps_call_goes_anywhere(site)) {
        try_taken(search, &best, outer);
        if (!walk->candidates[0]->function)
            consider_link(walk, &best, 0, ps_link_to_outside(walk, outer));
    }
    if (reach->is_unknown)
        consider_link(walk, &best, search->any.index, search->any.score + PS_WEIGHT_UNKNOWN);
    return best;
}

static void record(struct search *search, uint32_t index)
{
    struct ps_walk *walk = search->walk;
    struct ps_search_state *state = &walk->states[index];
    struct ps_function_node *function = walk->candidates[index]->function;
    const bool is_new = function->stamp != walk->stamp;
    state->same_before = is_new ? 0 : function->last_index + 1;
    if (is_new || state->score > walk->states[function->best_index].score)
        function->best_index = index;
    function->stamp = walk->stamp;
    function->last_index = index;
    consider(&search->any, index, state->score);
    if (walk->candidates[index]->is_taken) {
        consider(&search->taken, index, state->score);
        state->taken_before = search->last_taken;
        search->last_taken = index + 1;
    }
}

static struct chain best_rooted(const struct ps_walk *walk, const struct ps_reach *start)
{
    struct chain best = {PS_NO_LINK, 0};
    for (uint32_t i = 0; start && i < start->function_count; i++) {
        const struct ps_function_node *function = ps_node_if_met(walk->root->module, start->functions[i]);
        if (function && function->stamp == walk->stamp)
            consider(&best, function->best_index, walk->states[function->best_index].score);
    }
    return best;
}

static struct chain best_unrooted(const struct search *search)
{
    const struct ps_walk *walk = search->walk;
    const uint32_t last = walk->candidate_count - 1;
    const struct ps_function_node *function = walk->candidates[last]->function;
    struct chain best = search->any;
    if (walk->is_cut_short) {
        consider(&best, last, walk->states[last].score + PS_WEIGHT_LAST_WORD_SEEN);
    } else {
        consider(&best, search->taken.index, search->taken.score + PS_WEIGHT_LIKELY_ROOT);
        consider(&best, last,
                 walk->states[last].score + PS_WEIGHT_LAST_WORD +
                     (function && function->function->is_taken ? PS_WEIGHT_LIKELY_ROOT : 0));
    }
    return best;
}

static struct chain choose_end(const struct search *search)
{
    struct ps_walk *walk = search->walk;
    const struct ps_reach *start = walk->root ? ps_node_reach(walk->root) : NULL;
    struct chain rooted = best_rooted(walk, start);
    const struct chain unrooted = best_unrooted(search);
    const bool is_known = ps_walk_needs_root(walk);
    rooted.score += is_known ? PS_WEIGHT_ROOT : PS_WEIGHT_LAST_WORD + PS_WEIGHT_LIKELY_ROOT;
    walk->is_broken = is_known && rooted.score < unrooted.score;
    return rooted.score >= unrooted.score ? rooted : unrooted;
}

static void list_callers(struct ps_walk *walk, uint32_t outermost)
{
    uint32_t first = walk->candidate_count;
    for (uint32_t i = outermost; i > 0; i = walk->states[i].link & ~(uint32_t)BROKEN_BIT) {
        walk->is_broken |= (walk->states[i].link & BROKEN_BIT) != 0;
        walk->is_close_guess |= walk->states[i].is_close;
        walk->callers[--first] = i;
    }
    walk->dropped = first - 1;
    walk->caller_count = walk->candidate_count - first;
    memmove(walk->callers, walk->callers + first, walk->caller_count * sizeof *walk->callers);
}

static struct search search_all(struct ps_walk *walk, bool may_break)
{
    struct search search = {walk, .any = {0, 0}, .taken = {PS_NO_LINK, 0}};
    walk->stamp++;
    if (walk->candidates[0]->function)
        record(&search, 0);
    for (uint32_t index = 1; index < walk->candidate_count; index++) {
        const struct ps_candidate *site = walk->candidates[index];
        walk->states[index].score = PS_NO_LINK;
        if (!may_break && site->has_one_callee && site->first_callee->stamp != walk->stamp)
            continue;
        const struct link link = best_link(&search, index);
        if (!may_break && (link.chain.index & BROKEN_BIT))
            continue;
        walk->states[index].score = link.chain.score;
        walk->states[index].link = link.chain.index;
        walk->states[index].is_close = link.chain.score - link.runner_up < PS_WEIGHT_CLOSE_MARGIN;
        record(&search, index);
    }
    return search;
}

void ps_chain_search(struct ps_walk *walk)
{
    ps_link_count_words(walk);
    // Most stale words link to nothing, and most samples need no broken link,
    // so the first try leaves them out.
    struct search search = search_all(walk, false);
    struct chain end = choose_end(&search);
    if (end.score < PS_WEIGHT_LAST_WORD / 2 || walk->is_broken) {
        search = search_all(walk, true);
        end = choose_end(&search);
    }
    list_callers(walk, end.index);
}
