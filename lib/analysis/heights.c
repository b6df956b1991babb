// Solving for stack heights.
//
// Most instructions change the height by a known amount, and it is 0 at a function's entry and at each
// return. These equations join the instructions into groups whose heights differ by constants. What parts the
// groups is a call through a pointer in 32-bit code, since the callee may or may not remove its arguments:
//
//     push esi      0
//     push 1        4
//     call [eax]    8
//     push 2        from 4 to 8, likely 4
//     call [edx]    from 8 to 12, likely 8
//     pop esi       4
//     ret           0
//
// A callee can only lower the height, so the entry bounds each group from above and the return bounds it from
// below. That often leaves one value. Otherwise we try the removals that the caller's code suggests, here 4
// and 4, and call the result confirmed if no path through the function contradicts it.
#include "heights.h"

#include "profstream/base/alloc.h"

#include <string.h>

enum { MOST_ROUNDS = 16, NONE = -1 };

static const int64_t unbounded = INT64_C(1) << 50;

struct unknown {
    uint32_t parent; // the group's leader is its own parent
    int64_t above_parent;
    bool follows_alloca;
    int64_t least, most; // kept up only for a leader
};

struct solver {
    struct unknown *unknowns;
    uint32_t count;
    const struct ps_constraint *first, *end;
};

// Returns the group's leader, and leaves the unknown as its direct child.
static uint32_t leader_of(struct solver *solver, uint32_t index)
{
    struct unknown *unknowns = solver->unknowns;
    uint32_t leader = index;
    int64_t above = 0;
    for (; unknowns[leader].parent != leader; leader = unknowns[leader].parent)
        above += unknowns[leader].above_parent;
    while (index != leader) {
        const struct unknown old = unknowns[index];
        unknowns[index].parent = leader;
        unknowns[index].above_parent = above;
        above -= old.above_parent;
        index = old.parent;
    }
    return leader;
}

// Makes height[to] = height[from] + difference. Returns false if that is already known to be wrong.
static bool join(struct solver *solver, uint32_t from, uint32_t to, int64_t difference)
{
    struct unknown *unknowns = solver->unknowns;
    const uint32_t from_leader = leader_of(solver, from), to_leader = leader_of(solver, to);
    const int64_t between = unknowns[from].above_parent + difference - unknowns[to].above_parent;
    if (from_leader == to_leader)
        return between == 0;
    // The lower index leads, so PS_HEIGHT_ZERO leads every group that has a known height.
    const uint32_t follower = PS_MAX(from_leader, to_leader);
    unknowns[follower].parent = PS_MIN(from_leader, to_leader);
    unknowns[follower].above_parent = follower == to_leader ? between : -between;
    return true;
}

// After an alloca nothing is known, until the stack pointer is restored from somewhere else.
static void spread_alloca(struct solver *solver)
{
    const size_t constraint_count = (size_t)(solver->end - solver->first);
    int32_t *first_from =
        memset(ps_alloc(solver->count, sizeof(int32_t)), NONE, solver->count * sizeof(int32_t));
    int32_t *next_from = ps_alloc(constraint_count, sizeof *next_from);
    uint32_t *pending = ps_alloc(2 * constraint_count, sizeof *pending);
    size_t pending_count = 0;
    for (int32_t i = 0; i < (int32_t)constraint_count; i++) {
        const struct ps_constraint *constraint = &solver->first[i];
        next_from[i] = first_from[constraint->from];
        first_from[constraint->from] = i;
        if (constraint->kind == PS_CONSTRAINT_ALLOCA)
            pending[pending_count++] = constraint->to;
    }
    while (pending_count > 0) {
        const uint32_t index = pending[--pending_count];
        if (solver->unknowns[index].follows_alloca)
            continue;
        solver->unknowns[index].follows_alloca = true;
        for (int32_t i = first_from[index]; i != NONE; i = next_from[i])
            pending[pending_count++] = solver->first[i].to;
    }
    free(first_from);
    free(next_from);
    free(pending);
}

static void join_all(struct solver *solver, enum ps_constraint_kind kind)
{
    for (const struct ps_constraint *constraint = solver->first; constraint < solver->end; constraint++)
        if (constraint->kind == kind && !solver->unknowns[constraint->to].follows_alloca)
            join(solver, constraint->from, constraint->to, constraint->difference);
}

static bool narrow(struct unknown *leader, int64_t least, int64_t most)
{
    const bool changes = least > leader->least || (most < leader->most && most < unbounded / 2);
    leader->least = PS_MAX(leader->least, least);
    leader->most = most < unbounded / 2 ? PS_MIN(leader->most, most) : leader->most;
    return changes;
}

// Lets the bounds of the groups at a range's two ends narrow each other, and says whether they did.
static bool apply_range(struct solver *solver, const struct ps_constraint *constraint)
{
    struct unknown *unknowns = solver->unknowns;
    const bool is_removal = constraint->kind == PS_CONSTRAINT_REMOVAL;
    if ((!is_removal && constraint->kind != PS_CONSTRAINT_ALIGN) || unknowns[constraint->to].follows_alloca)
        return false;
    struct unknown *from = &unknowns[leader_of(solver, constraint->from)];
    struct unknown *to = &unknowns[leader_of(solver, constraint->to)];
    if (from == to)
        return false;
    const int64_t shift = unknowns[constraint->from].above_parent - unknowns[constraint->to].above_parent;
    const int64_t least = shift + (is_removal ? -unbounded : 0);
    const int64_t most = shift + (is_removal ? 0 : constraint->difference);
    const bool changed = narrow(to, from->least + least, from->most + most);
    return narrow(from, to->least - most, to->most - least) || changed;
}

// Returns false if no heights satisfy the ranges, as when a call that we follow never returns.
static bool find_bounds(struct solver *solver)
{
    struct unknown *unknowns = solver->unknowns;
    for (uint32_t i = 0; i < solver->count; i++) {
        // No height is negative.
        const uint32_t leader = leader_of(solver, i);
        if (leader != PS_HEIGHT_ZERO)
            narrow(&unknowns[leader], -unknowns[i].above_parent, unbounded);
    }
    unknowns[PS_HEIGHT_ZERO].most = 0;
    bool changed = true;
    for (int round = 0; changed && round < MOST_ROUNDS; round++) {
        changed = false;
        for (const struct ps_constraint *constraint = solver->first; constraint < solver->end; constraint++)
            changed |= apply_range(solver, constraint);
        for (const struct ps_constraint *constraint = solver->end; constraint > solver->first; constraint--)
            changed |= apply_range(solver, constraint - 1);
    }
    for (uint32_t i = 0; i < solver->count; i++)
        if (unknowns[i].least > unknowns[i].most)
            return false;
    return true;
}

static bool fits(int64_t least, int64_t most)
{
    return least >= 0 && most <= INT32_MAX;
}

static void take_bounds(struct solver *solver, struct ps_height *heights)
{
    for (uint32_t i = 0; i < solver->count; i++) {
        const struct unknown *leader = &solver->unknowns[leader_of(solver, i)];
        const int64_t above = solver->unknowns[i].above_parent;
        const int64_t least = leader->least + above, most = leader->most + above;
        if (fits(least, most))
            heights[i] =
                (struct ps_height){true, least == most, (int32_t)least, (int32_t)least, (int32_t)most};
    }
    for (uint32_t i = 0; i < solver->count; i++)
        if (heights[i].is_confirmed)
            join(solver, PS_HEIGHT_ZERO, i, heights[i].least);
}

// Joins the groups that are still apart by their likely removals. Returns false if those disagree.
static bool join_likely(struct solver *solver)
{
    uint32_t *group = ps_alloc(solver->count, sizeof *group);
    for (uint32_t i = 0; i < solver->count; i++)
        group[i] = leader_of(solver, i);
    bool agrees = true;
    for (const struct ps_constraint *constraint = solver->first; constraint < solver->end; constraint++)
        if (constraint->kind == PS_CONSTRAINT_REMOVAL && group[constraint->from] != group[constraint->to] &&
            !solver->unknowns[constraint->to].follows_alloca)
            agrees &= join(solver, constraint->from, constraint->to, constraint->difference);
    free(group);
    return agrees;
}

static void take_likely(struct solver *solver, struct ps_height *heights, bool agrees)
{
    for (uint32_t i = 0; i < solver->count; i++) {
        struct ps_height *height = &heights[i];
        const bool is_placed = leader_of(solver, i) == PS_HEIGHT_ZERO;
        const int64_t likely = solver->unknowns[i].above_parent;
        if (!is_placed || height->is_confirmed || !fits(likely, likely))
            continue;
        if (!height->is_known)
            *height = (struct ps_height){.is_known = true, .least = (int32_t)likely, .most = (int32_t)likely};
        height->likely = (int32_t)PS_MAX(PS_MIN(likely, height->most), height->least);
        height->is_confirmed = agrees && height->likely == likely;
    }
}

struct ps_height *ps_heights_solve(uint32_t count, const struct ps_constraint *constraints,
                                   size_t constraint_count)
{
    if (constraint_count == 0)
        return ps_alloc(count, sizeof(struct ps_height));
    struct solver solver = {ps_alloc(count, sizeof(struct unknown)), count, constraints,
                            constraints + constraint_count};
    for (uint32_t i = 0; i < count; i++)
        solver.unknowns[i] = (struct unknown){.parent = i, .most = unbounded};
    spread_alloca(&solver);
    for (enum ps_constraint_kind kind = 0; kind <= PS_CONSTRAINT_UNSURE; kind++)
        join_all(&solver, kind);

    struct ps_height *heights = ps_alloc(count, sizeof *heights);
    if (!find_bounds(&solver)) {
        // Only the equations are left to go by.
        for (uint32_t i = 0; i < count; i++) {
            solver.unknowns[i].least = 0;
            solver.unknowns[i].most = i == PS_HEIGHT_ZERO ? 0 : unbounded;
        }
    }
    take_bounds(&solver, heights);
    take_likely(&solver, heights, join_likely(&solver));
    free(solver.unknowns);
    return heights;
}
