// The chain search.
//
// Going outward, it finds for each return address the best chain that has it as its outermost frame. The
// frame inside it must be one that its call can reach, so it need not try every earlier word: only the last
// few, and the best, of each function that the call names, and of the functions whose address is taken. That
// keeps it linear.
#include "chain.h"

#include "links.h"
#include "weights.h"

enum { RECENT_PLACES = 8, BROKEN_BIT = 1 << 30 };

// `place` is that of the chain's outermost frame.
struct chain {
    int32_t score;
    uint32_t place;
};

struct search {
    struct ps_walk *walk;
    struct chain any, taken; // the best so far
    uint32_t last_taken;     // one more than its place, or 0
};

// A call to an import of another of the programs is as good as a direct one.
static void follow_imports(const struct ps_layout *layout, const struct ps_program *program,
                           struct ps_return *found)
{
    const struct ps_reach *reach = found->call.reach;
    for (uint32_t i = 0; i < reach->import_count; i++) {
        found->calls_back |= program->imports[reach->imports[i]].calls_back;
        if (!found->callee)
            found->callee = ps_layout_find_export(layout, &program->image->imports[reach->imports[i]],
                                                  &found->enters_program);
    }
}

struct ps_return ps_chain_place(struct ps_routine *routine, uint64_t va)
{
    return (struct ps_return){va, routine, .frame = ps_routine_frame(routine, va),
                              .is_taken = routine->is_taken,
                              .word_bytes = (uint8_t)(routine->program->image->bits / 8)};
}

bool ps_chain_judge(const struct ps_layout *layout, struct ps_program *program, uint64_t va,
                    struct ps_return *found)
{
    // A call that never returns may be its function's last instruction.
    struct ps_routine *routine = ps_program_routine_at(program, va - 1);
    const struct ps_routine *next = ps_program_routine_at(program, va);
    struct ps_call call;
    if (!routine || !ps_graph_call_before(program->graph, va, &call))
        return false;
    const struct ps_reach *reach = call.reach;
    *found = ps_chain_place(routine, va - 1);
    found->va = va;
    found->call = call;
    follow_imports(layout, program, found);
    found->may_be_pointer = next && next != routine && next->is_pointed_to;
    found->first_callee = reach->function_count ? &program->routines[reach->functions[0]] : NULL;
    found->has_one_callee = reach->function_count == 1 && !reach->is_unknown && !ps_link_goes_anywhere(found);
    found->has_pointer = reach->has_pointer;
    return true;
}

// Of equal chains, the one with the innermost words wins.
static void consider(struct chain *best, uint32_t place, int32_t score)
{
    if (score > best->score || (score == best->score && place < best->place))
        *best = (struct chain){score, place};
}

static void try_link(const struct ps_walk *walk, struct chain *best, uint32_t inner, uint32_t outer,
                     int32_t weight)
{
    consider(best, inner, walk->steps[inner].score + ps_link_proven(walk, inner, outer, weight));
}

static void try_routine(const struct ps_walk *walk, struct chain *best, const struct ps_routine *routine,
                        uint32_t outer, int32_t weight)
{
    uint32_t after = routine->last_place + 1;
    for (int tried = 0; after && tried < RECENT_PLACES; tried++, after = walk->steps[after - 1].same_before)
        try_link(walk, best, after - 1, outer, weight);
    if (routine->place < after)
        try_link(walk, best, routine->place, outer, weight);
}

static void try_reach(const struct ps_walk *walk, struct chain *best, const struct ps_routine *routines,
                      const struct ps_reach *reach, uint32_t outer, int32_t first_weight)
{
    for (uint32_t i = 0; i < reach->function_count; i++)
        if (routines[reach->functions[i]].stamp == walk->stamp)
            try_routine(walk, best, &routines[reach->functions[i]], outer, i ? PS_WEIGHT_TAIL : first_weight);
}

static void try_pointer(const struct ps_walk *walk, struct chain *best, uint32_t inner, uint32_t outer)
{
    consider(best, inner, walk->steps[inner].score + ps_link_by_pointer(walk, inner, outer));
}

static void try_taken(const struct search *search, struct chain *best, uint32_t outer)
{
    const struct ps_walk *walk = search->walk;
    uint32_t after = search->last_taken;
    for (int tried = 0; after && tried < RECENT_PLACES; tried++, after = walk->steps[after - 1].taken_before)
        try_pointer(walk, best, after - 1, outer);
    if (search->taken.place < after)
        try_pointer(walk, best, search->taken.place, outer);
}

// Returns the best chain that ends at `outer`, by the place inside it.
static struct chain best_link(const struct search *search, uint32_t outer)
{
    const struct ps_walk *walk = search->walk;
    const struct ps_return *site = walk->places[outer];
    const struct ps_reach *reach = site->call.reach;
    struct chain best = {search->any.score + PS_WEIGHT_BROKEN, search->any.place | BROKEN_BIT};
    if (site->has_one_callee) {
        if (site->first_callee->stamp == walk->stamp)
            try_routine(walk, &best, site->first_callee, outer, PS_WEIGHT_DIRECT);
        return best;
    }
    try_reach(walk, &best, site->routine->program->routines, reach, outer,
              site->call.is_direct ? PS_WEIGHT_DIRECT : PS_WEIGHT_TAIL);
    if (site->callee)
        try_reach(walk, &best, site->callee->program->routines, ps_routine_reach(site->callee), outer,
                  PS_WEIGHT_DIRECT);
    if (ps_link_goes_anywhere(site)) {
        try_taken(search, &best, outer);
        if (!walk->places[0]->routine)
            consider(&best, 0, ps_link_to_outside(walk, outer));
    }
    if (reach->is_unknown)
        consider(&best, search->any.place, search->any.score + PS_WEIGHT_UNKNOWN);
    return best;
}

static void record(struct search *search, uint32_t place)
{
    struct ps_walk *walk = search->walk;
    struct ps_step *step = &walk->steps[place];
    struct ps_routine *routine = walk->places[place]->routine;
    const bool is_new = routine->stamp != walk->stamp;
    step->same_before = is_new ? 0 : routine->last_place + 1;
    if (is_new || step->score > walk->steps[routine->place].score)
        routine->place = place;
    routine->stamp = walk->stamp;
    routine->last_place = place;
    consider(&search->any, place, step->score);
    if (routine->is_taken) {
        consider(&search->taken, place, step->score);
        step->taken_before = search->last_taken;
        search->last_taken = place + 1;
    }
}

static struct chain best_rooted(const struct ps_walk *walk, const struct ps_reach *start)
{
    struct chain best = {PS_NO_LINK, 0};
    for (uint32_t i = 0; start && i < start->function_count; i++) {
        const struct ps_routine *routine = &walk->root->program->routines[start->functions[i]];
        if (routine->stamp == walk->stamp)
            consider(&best, routine->place, walk->steps[routine->place].score);
    }
    return best;
}

static struct chain best_unrooted(const struct search *search)
{
    const struct ps_walk *walk = search->walk;
    const uint32_t last = walk->place_count - 1;
    const struct ps_routine *routine = walk->places[last]->routine;
    struct chain best = search->any;
    if (walk->is_cut_short) {
        consider(&best, last, walk->steps[last].score + PS_WEIGHT_LAST_WORD_SEEN);
    } else {
        consider(&best, search->taken.place, search->taken.score + PS_WEIGHT_LIKELY_ROOT);
        consider(&best, last,
                 walk->steps[last].score + PS_WEIGHT_LAST_WORD +
                     (routine && routine->is_taken ? PS_WEIGHT_LIKELY_ROOT : 0));
    }
    return best;
}

static struct chain choose_end(const struct search *search)
{
    struct ps_walk *walk = search->walk;
    const struct ps_reach *start = walk->root ? ps_routine_reach(walk->root) : NULL;
    struct chain rooted = best_rooted(walk, start);
    const struct chain unrooted = best_unrooted(search);
    // A start function that can jump on through a pointer may have left the stack.
    const bool is_known =
        start && !start->has_pointer && !start->has_slot && !start->is_unknown && !start->import_count;
    rooted.score += is_known ? PS_WEIGHT_ROOT : PS_WEIGHT_LAST_WORD + PS_WEIGHT_LIKELY_ROOT;
    walk->is_broken = is_known && rooted.score < unrooted.score;
    return rooted.score >= unrooted.score ? rooted : unrooted;
}

// Lists the chain's frames, with each run of one function cut down to its innermost unless asked otherwise.
static void list_callers(struct ps_walk *walk, uint32_t place, bool keeps_recursion)
{
    uint32_t first = walk->place_count;
    for (; place > 0; place = walk->steps[place].link & ~(uint32_t)BROKEN_BIT) {
        walk->is_broken |= (walk->steps[place].link & BROKEN_BIT) != 0;
        walk->callers[--first] = place;
    }
    walk->dropped = first - 1;
    walk->caller_count = 0;
    const struct ps_routine *inner = walk->places[0]->routine ? walk->places[0]->routine->whole : NULL;
    for (uint32_t i = first; i < walk->place_count; i++) {
        const struct ps_routine *routine = walk->places[walk->callers[i]]->routine->whole;
        walk->callers[walk->caller_count] = walk->callers[i];
        walk->caller_count += routine != inner || keeps_recursion;
        inner = routine;
    }
}

static struct search search_all(struct ps_walk *walk, bool may_break)
{
    struct search search = {walk, .any = {0, 0}, .taken = {PS_NO_LINK, 0}};
    walk->stamp++;
    if (walk->places[0]->routine)
        record(&search, 0);
    for (uint32_t place = 1; place < walk->place_count; place++) {
        const struct ps_return *site = walk->places[place];
        walk->steps[place].score = PS_NO_LINK;
        if (!may_break && site->has_one_callee && site->first_callee->stamp != walk->stamp)
            continue;
        const struct chain link = best_link(&search, place);
        if (!may_break && (link.place & BROKEN_BIT))
            continue;
        walk->steps[place].score = link.score;
        walk->steps[place].link = link.place;
        record(&search, place);
    }
    return search;
}

void ps_chain_choose(struct ps_walk *walk, bool keeps_recursion)
{
    ps_link_count_words(walk);
    // Most stale words link to nothing, and most samples need no broken link, so the first try leaves them
    // out.
    struct search search = search_all(walk, false);
    struct chain end = choose_end(&search);
    if (end.score < PS_WEIGHT_LAST_WORD / 2 || walk->is_broken) {
        search = search_all(walk, true);
        end = choose_end(&search);
    }
    list_callers(walk, end.place, keeps_recursion);
}
