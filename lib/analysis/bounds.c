// Function boundaries.
//
// A function can start only at a seam: after a return, a jump or a call. A seam that a jump within one
// function crosses is no boundary. Each of the others is judged by what leads to it and how its code begins.
#include "bounds.h"

#include "no_return.h"
#include "profstream/base/alloc.h"
#include "profstream/base/radix.h"
#include "profstream/base/rank.h"

enum { LED_TO = PS_TRAIT_JUMPED | PS_TRAIT_BRANCHED | PS_TRAIT_CASE };

static bool read_target(const void *mark, size_t index, uint64_t *part)
{
    (void)index;
    *part = ((const struct ps_mark *)mark)->target;
    return false;
}

static uint32_t usual_alignment(const struct ps_region *regions, size_t count)
{
    size_t by_16 = 0, by_4 = 0;
    for (size_t i = 0; i < count; i++) {
        by_16 += regions[i].start % 16 == 0;
        by_4 += regions[i].start % 4 == 0;
    }
    return by_16 * 2 > count ? 16 : by_4 * 4 > count * 3 ? 4 : 1;
}

static bool holds(const struct ps_region *region, uint32_t rva)
{
    return rva >= region->start && rva < region->end;
}

struct ps_bounds ps_bounds_start(const struct ps_code *code, const struct ps_region *regions, size_t count)
{
    struct ps_bounds bounds = {.code = code,
                               .alignment =
                                   code->is_whole ? usual_alignment(regions, count) : PS_FUNCTION_ALIGNMENT,
                               .never_returning = ps_map_create(sizeof(bool))};
    size_t capacity = 0, region = 0;
    for (const struct ps_mark *mark = code->marks; mark < code->marks + code->mark_count; mark++) {
        while (region + 1 < count && mark->rva >= regions[region].end)
            region++;
        if ((mark->kind != PS_MARK_JUMP && mark->kind != PS_MARK_BRANCH) ||
            holds(&regions[region], mark->target))
            continue;
        bounds.far_jumps = ps_grow(bounds.far_jumps, &capacity, bounds.far_count + 1, sizeof *mark);
        bounds.far_jumps[bounds.far_count++] = *mark;
    }
    ps_radix_sort(bounds.far_jumps, bounds.far_count, sizeof *bounds.far_jumps, read_target);
    return bounds;
}

void ps_bounds_free(struct ps_bounds *bounds)
{
    ps_map_destroy(bounds->never_returning);
    free(bounds->far_jumps);
    free(bounds->seams);
}

static const struct ps_mark *far_jump_to(const struct ps_bounds *bounds, uint32_t rva)
{
    const size_t rank = PS_RANK(bounds->far_jumps, bounds->far_count, target, rva);
    return rank && bounds->far_jumps[rank - 1].target == rva ? &bounds->far_jumps[rank - 1] : NULL;
}

static void add_seam(struct ps_bounds *bounds, struct ps_seam seam, const struct ps_mark *next)
{
    const struct ps_code *code = bounds->code;
    seam.traits = ps_code_traits(code, seam.rva);
    const struct ps_mark *far_jump = seam.traits & LED_TO ? far_jump_to(bounds, seam.rva) : NULL;
    seam.is_far = far_jump != NULL;
    seam.follows_epilogue = far_jump && (far_jump->flags & PS_MARK_RESTORES_LAST);
    // Most calls simply return, to code that nothing else leads to.
    const bool has_next = next < code->marks + code->mark_count;
    // Data points anywhere by chance, so a pointer counts for nothing if the code calls on with no prologue.
    const bool is_pointed = (seam.traits & PS_TRAIT_POINTED) &&
                            !(has_next && ps_mark_is_call(next) && !(next->flags & PS_MARK_PUSHES_FIRST));
    if (seam.follows_call && seam.rva == seam.last_end && !seam.is_far && !is_pointed)
        return;
    if (seam.follows_call && (is_pointed || (far_jump && far_jump->kind == PS_MARK_JUMP))) {
        const struct ps_mark *call = &code->marks[ps_code_first_mark(code, seam.last_end) - 1];
        seam.follows_final_call = ps_call_never_returns(code, call, bounds->never_returning);
    }
    if (has_next) {
        seam.flags = next->flags;
        seam.is_stub = next->kind == PS_MARK_JUMP_SLOT && next->rva == seam.rva;
    }
    bounds->seams = ps_grow(bounds->seams, &bounds->seam_capacity, bounds->seam_count + 1, sizeof seam);
    bounds->seams[bounds->seam_count++] = seam;
}

static void find_seams(struct ps_bounds *bounds, const struct ps_region *region, const struct ps_mark *mark,
                       const struct ps_mark *end)
{
    struct ps_seam seam = {.rva = region->start, .last_end = region->start};
    bool is_open = !region->has_start;
    bounds->seam_count = 0;
    for (;; mark++) {
        if (mark < end && ps_mark_is_gap(mark) && is_open && mark->rva == seam.rva) {
            seam.rva = mark->target;
            seam.follows_trap |= ps_mark_stops(mark);
            seam.follows_call &= !ps_mark_stops(mark);
            continue;
        }
        if (is_open && seam.rva < region->end)
            add_seam(bounds, seam, mark);
        if (mark == end)
            break;
        is_open = mark->kind != PS_MARK_BRANCH;
        seam = (struct ps_seam){ps_mark_end(mark), ps_mark_is_gap(mark) ? mark->rva : ps_mark_end(mark),
                                .follows_call = !ps_mark_stops(mark)};
        seam.follows_stub = mark->kind == PS_MARK_JUMP_SLOT && bounds->code->image->format == PS_IMAGE_ELF;
        // Junk ends in no return, but a jump past it shows that code begins anew.
        seam.follows_trap =
            mark->kind == PS_MARK_DATA && (ps_code_traits(bounds->code, seam.rva) & PS_TRAIT_JUMPED);
    }
    bounds->last_end = is_open && seam.rva >= region->end ? PS_MIN(seam.last_end, region->end) : region->end;
}

static size_t seams_up_to(const struct ps_bounds *bounds, uint32_t rva)
{
    return PS_RANK(bounds->seams, bounds->seam_count, rva, rva);
}

static bool is_aligned(const struct ps_bounds *bounds, const struct ps_seam *seam)
{
    return seam->rva % bounds->alignment == 0;
}

// A pointer to a fresh prologue outweighs any jump across it, such as one to the function's cold part.
static bool is_plainly_start(const struct ps_bounds *bounds, const struct ps_seam *seam)
{
    return (seam->traits & (PS_TRAIT_POINTED | PS_TRAIT_BRANCHED | PS_TRAIT_CASE)) == PS_TRAIT_POINTED &&
           is_aligned(bounds, seam) && (!seam->follows_call || seam->rva > seam->last_end) &&
           (seam->follows_trap || (seam->flags & PS_MARK_PUSHES_FIRST));
}

static bool may_be_start(const struct ps_bounds *bounds, const struct ps_seam *seam)
{
    if (is_plainly_start(bounds, seam))
        return true;
    if (seam->is_crossed || ((seam->flags & PS_MARK_POPS_FIRST) && !seam->is_far))
        return false;
    const bool is_wanted = seam->is_far || (seam->traits & PS_TRAIT_POINTED);
    const uint32_t padding = seam->rva - seam->last_end;
    // Nothing leads to an exception's landing pad either,
    // but it is neither aligned on purpose nor has a prologue.
    const bool stands_apart = padding || (seam->flags & PS_MARK_PUSHES_FIRST) || (seam->traits & LED_TO);
    // In a part of an image, what nothing here leads to is called from elsewhere, unless it is the second
    // half of a PLT's stub.
    const bool is_called = !bounds->code->is_whole && !(seam->traits & LED_TO) && !seam->follows_stub;
    if (!seam->follows_call)
        return is_wanted || is_called || seam->is_stub || seam->follows_trap ||
               (is_aligned(bounds, seam) && stands_apart);
    if (seam->follows_final_call || (seam->follows_epilogue && (seam->flags & PS_MARK_PUSHES_FIRST)))
        return true;
    // Within a function, padding only ever leads up to a jump's target.
    const bool begins_afresh =
        (seam->flags & PS_MARK_PUSHES_FIRST) || (padding > 1 && !(seam->traits & LED_TO));
    return is_aligned(bounds, seam) &&
           (is_wanted || (padding && begins_afresh && !(seam->traits & PS_TRAIT_BRANCHED)));
}

static bool starts_function(const struct ps_bounds *bounds, const struct ps_region *region, uint32_t rva)
{
    const size_t rank = seams_up_to(bounds, rva);
    return rva == region->start ||
           (rank && bounds->seams[rank - 1].rva == rva && bounds->seams[rank - 1].is_start);
}

// Notes that the code at the two addresses is of one function.
static void join(struct ps_bounds *bounds, const struct ps_region *region, uint32_t from, uint32_t to)
{
    if (!holds(region, to) || to == region->start ||
        !(ps_code_traits(bounds->code, to) & PS_TRAIT_INSTRUCTION))
        return;
    const size_t first = seams_up_to(bounds, PS_MIN(from, to)), last = seams_up_to(bounds, PS_MAX(from, to));
    if (first == last)
        return;
    bounds->seams[first].crossings++;
    if (last < bounds->seam_count)
        bounds->seams[last].crossings--;
}

static void judge_seams(struct ps_bounds *bounds)
{
    int32_t crossings = 0;
    for (struct ps_seam *seam = bounds->seams; seam < bounds->seams + bounds->seam_count; seam++) {
        crossings += seam->crossings;
        seam->is_crossed = crossings > 0;
        seam->is_start = may_be_start(bounds, seam);
    }
}

// A jump through a table is a switch statement if its index is checked and it is no tail call.
static bool stays_in_function(const struct ps_code *code, const struct ps_mark *mark)
{
    return mark->kind == PS_MARK_BRANCH ||
           (mark->kind == PS_MARK_SWITCH && code->switches[mark->target].is_bounded &&
            !(mark->flags & PS_MARK_RESTORES_LAST));
}

// Conditional jumps stay within their function.
// The others do unless they land on what then looks like a start.
static void join_jumps(struct ps_bounds *bounds, const struct ps_region *region, const struct ps_mark *mark,
                       const struct ps_mark *end, bool are_conditional)
{
    for (; mark < end; mark++) {
        size_t count = 0;
        const uint32_t *targets = ps_code_targets(bounds->code, mark, &count);
        if (count == 0 || stays_in_function(bounds->code, mark) != are_conditional)
            continue;
        for (size_t i = 0; i < count; i++)
            if (are_conditional || !starts_function(bounds, region, targets[i]))
                join(bounds, region, mark->rva, targets[i]);
    }
    judge_seams(bounds);
}

// Within a listed size nothing starts. Just past it, only a jump across says that the function goes on.
static void respect_list(struct ps_bounds *bounds, const struct ps_region *region)
{
    bool is_first = true;
    for (struct ps_seam *seam = bounds->seams; seam < bounds->seams + bounds->seam_count; seam++) {
        if (seam->rva < region->listed_end) {
            seam->is_start = false;
        } else if (is_first) {
            const bool is_cut_off = !seam->is_crossed && (!seam->follows_call || seam->rva > seam->last_end);
            seam->is_start |= !region->has_start || (seam->last_end <= region->listed_end && is_cut_off);
            is_first = false;
        }
    }
}

void ps_bounds_find(struct ps_bounds *bounds, const struct ps_region *region)
{
    const struct ps_code *code = bounds->code;
    const struct ps_mark *first = code->marks + ps_code_first_mark(code, region->start);
    const struct ps_mark *end = code->marks + ps_code_first_mark(code, region->end);
    find_seams(bounds, region, first, end);
    if (bounds->seam_count == 0 || bounds->seams[bounds->seam_count - 1].rva < region->listed_end)
        return;
    join_jumps(bounds, region, first, end, true);
    join_jumps(bounds, region, first, end, false);
    respect_list(bounds, region);
}
