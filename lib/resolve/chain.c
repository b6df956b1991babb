// The chain search.
//
// Going outward, it finds for each return address the best chain that has it as its outermost frame. The
// frame inside it must be one that its call can reach, so there is no need to try every earlier word: it is
// enough to keep the best chain so far that ends in each function, in any function whose address is taken,
// and in anything.
#include "chain.h"

#include "weights.h"

enum { NO_CHAIN = INT32_MIN / 2, BROKEN_BIT = 1 << 30 };

// `place` is 0 for the leaf alone, else one more than the place in `returns` of the outermost frame.
struct chain {
    int32_t score;
    uint32_t place;
};

struct search {
    struct ps_walk *walk;
    struct chain any, taken;
};

// A call to an import of another of the programs is as good as a direct one.
static void follow_import(const struct ps_layout *layout, const struct ps_program *program,
                          struct ps_return *found)
{
    const struct ps_reach *reach = found->call.reach;
    for (uint32_t i = 0; i < reach->import_count && !found->callee; i++)
        found->callee = ps_layout_find_export(layout, &program->image->imports[reach->imports[i]],
                                              &found->enters_program);
}

bool ps_chain_judge(const struct ps_layout *layout, struct ps_program *program, uint64_t va,
                    struct ps_return *found)
{
    // A call that never returns may be its function's last instruction.
    *found = (struct ps_return){.va = va, .routine = ps_program_routine_at(program, va - 1)};
    if (!found->routine || !ps_graph_call_before(program->graph, va, &found->call))
        return false;
    found->frame = ps_routine_frame(found->routine, va - 1);
    follow_import(layout, program, found);
    return true;
}

// Of equal chains the first stays, which is the one with the innermost words.
static void consider(struct chain *best, struct chain inner, int32_t weight)
{
    if (inner.score + weight > best->score)
        *best = (struct chain){inner.score + weight, inner.place};
}

static void consider_reach(const struct ps_walk *walk, struct chain *best, const struct ps_program *program,
                           const struct ps_reach *reach, int32_t first_weight, int32_t other_weight)
{
    for (uint32_t i = 0; i < reach->function_count; i++) {
        const struct ps_routine *routine = &program->routines[reach->functions[i]];
        if (routine->stamp == walk->stamp)
            consider(best, (struct chain){routine->score, routine->place}, i ? other_weight : first_weight);
    }
}

static int32_t weight_to_taken(const struct ps_return *site)
{
    const struct ps_call *call = &site->call;
    if (site->enters_program || (call->reach->has_pointer && !call->is_direct))
        return PS_WEIGHT_POINTER;
    if (call->reach->has_pointer)
        return PS_WEIGHT_TAIL_POINTER;
    if (call->is_guess)
        return PS_WEIGHT_MISREAD;
    return call->reach->import_count ? PS_WEIGHT_CALLBACK : NO_CHAIN;
}

static int32_t weight_to_outside(const struct ps_walk *walk, const struct ps_return *site)
{
    const struct ps_call *call = &site->call;
    const struct ps_reach *reach = call->reach;
    int32_t best = NO_CHAIN;
    if (reach->has_slot)
        best = PS_WEIGHT_SLOT;
    else if (reach->has_pointer)
        best = call->is_direct ? PS_WEIGHT_TAIL_POINTER_OUTSIDE : PS_WEIGHT_POINTER_OUTSIDE;
    for (uint32_t i = 0; i < reach->import_count; i++) {
        const int32_t weight =
            ps_foreign_weight(&site->routine->program->imports[reach->imports[i]], walk->foreign_leaf);
        best = weight > best ? weight : best;
    }
    return best;
}

static struct chain best_link(const struct search *search, const struct ps_return *site)
{
    const struct ps_walk *walk = search->walk;
    const struct ps_reach *reach = site->call.reach;
    struct chain best = {NO_CHAIN, 0};
    if (!walk->leaf)
        consider(&best, (struct chain){0, 0}, weight_to_outside(walk, site));
    consider_reach(walk, &best, site->routine->program, reach,
                   site->call.is_direct ? PS_WEIGHT_DIRECT : PS_WEIGHT_TAIL, PS_WEIGHT_TAIL);
    if (site->callee)
        consider_reach(walk, &best, site->callee->program, ps_routine_reach(site->callee), PS_WEIGHT_DIRECT,
                       PS_WEIGHT_TAIL);
    consider(&best, search->taken, weight_to_taken(site));
    if (reach->is_unknown)
        consider(&best, search->any, PS_WEIGHT_UNKNOWN);
    consider(&best, (struct chain){search->any.score, search->any.place | BROKEN_BIT}, PS_WEIGHT_BROKEN);
    return best;
}

static void record(struct search *search, struct ps_routine *routine, struct chain chain)
{
    if (routine->stamp != search->walk->stamp || chain.score > routine->score) {
        routine->stamp = search->walk->stamp;
        routine->score = chain.score;
        routine->place = chain.place;
    }
    consider(&search->any, chain, 0);
    if (routine->is_taken)
        consider(&search->taken, chain, 0);
}

// `last` is the best chain that ends in the last return address.
static struct chain best_end(const struct search *search, struct chain last)
{
    struct ps_walk *walk = search->walk;
    const struct ps_reach *start = walk->root ? ps_routine_reach(walk->root) : NULL;
    struct chain rooted = {NO_CHAIN, 0}, best = search->any;
    if (start)
        consider_reach(walk, &rooted, walk->root->program, start, PS_WEIGHT_ROOT, PS_WEIGHT_ROOT);
    // A start function that jumps on through a pointer leaves the first frame unknown.
    const bool is_known = start && !start->has_pointer && !start->is_unknown && !start->import_count;
    if (!walk->is_cut_short) {
        const bool last_is_taken = last.place && walk->returns[last.place - 1].routine->is_taken;
        consider(&best, search->taken, PS_WEIGHT_LIKELY_ROOT);
        consider(&best, last, PS_WEIGHT_LAST_WORD + (last_is_taken ? PS_WEIGHT_LIKELY_ROOT : 0));
    } else {
        consider(&best, last, PS_WEIGHT_LAST_WORD_CUT_SHORT);
    }
    walk->is_broken = is_known && rooted.score < best.score;
    return rooted.score >= best.score ? rooted : best;
}

// Lists the chain's frames, with each run of one function cut down to its innermost unless asked otherwise.
static void list_callers(struct ps_walk *walk, uint32_t place, bool keeps_recursion)
{
    uint32_t first = walk->return_count;
    for (; place > 0; place = walk->links[place - 1] & ~(uint32_t)BROKEN_BIT) {
        walk->is_broken |= (walk->links[place - 1] & BROKEN_BIT) != 0;
        walk->callers[--first] = place - 1;
    }
    walk->dropped = first;
    walk->caller_count = 0;
    const struct ps_routine *inner = walk->leaf ? walk->leaf->whole : NULL;
    for (uint32_t i = first; i < walk->return_count; i++) {
        const struct ps_routine *routine = walk->returns[walk->callers[i]].routine->whole;
        walk->callers[walk->caller_count] = walk->callers[i];
        walk->caller_count += routine != inner || keeps_recursion;
        inner = routine;
    }
}

void ps_chain_choose(struct ps_walk *walk, bool keeps_recursion)
{
    struct search search = {walk, .any = {0, 0}, .taken = {NO_CHAIN, 0}};
    struct chain last = {NO_CHAIN, 0};
    if (walk->leaf)
        record(&search, walk->leaf, search.any);
    for (uint32_t i = 0; i < walk->return_count; i++) {
        const struct chain link = best_link(&search, &walk->returns[i]);
        walk->links[i] = link.place;
        last = (struct chain){link.score, i + 1};
        record(&search, walk->returns[i].routine, last);
    }
    list_callers(walk, best_end(&search, last).place, keeps_recursion);
}
