// Two groups run the same code unless some function has much of one and next to none of the other, by more
// than chance explains. In an interpreter that is not enough, since all jobs run the same code and each runs
// many kinds. So groups of one size that together keep a beat are one job, and two sizes far apart are two.
#include "likeness.h"

#include "rhythm.h"

#include "profstream/base/alloc.h"

#include <math.h>

#define MUCH 0.2       // of a group's samples
#define NEARLY_ALL 0.8 // likewise
#define SIZE_RATIO 1.6 // within which two sizes are alike
enum { RECURRING = 3, NEXT_TO_NONE_RATIO = 10 };

static double mean_depth(const struct ps_call_function *function)
{
    return ps_ratio((double)function->in[PS_SLOW].depths, ps_all_samples(function->in[PS_SLOW]));
}

static double rank_of(const struct ps_why *why, const struct ps_call_function *function)
{
    return mean_depth(function) + (ps_why_is_rare(why, function->label) ? UINT32_MAX : 0);
}

uint32_t ps_cause_deep_key(const struct ps_why *why, const struct ps_cause *cause)
{
    const double all = (double)ps_all_samples(ps_cause_count(cause, ps_cause_end(cause), PS_NO_ID));
    const struct ps_call_function *deepest = NULL;
    for (uint32_t id = 0; cause->key != PS_NO_ID && id < cause->tree.function_count; id++) {
        const struct ps_call_function *function = ps_call_tree_function(&cause->tree, id);
        const double samples = (double)ps_all_samples(function->in[PS_SLOW]);
        if (function->thread != ps_cause_end(cause) || samples < MUCH * all / 2)
            continue;
        if ((samples >= NEARLY_ALL * all || ps_why_is_rare(why, function->label)) &&
            (!deepest || rank_of(why, function) > rank_of(why, deepest)))
            deepest = function;
    }
    return deepest ? deepest->label : PS_NO_ID;
}

static struct ps_share share_of(const struct ps_why *why, const struct ps_cause *cause, uint32_t label)
{
    return ps_cause_share(why, cause, ps_cause_end(cause), label);
}

// Says whether `a` has much of a function that `b` lacks. With `skips_callers`, those above a rare function
// that both stay in do not count: any allocation may set off a collection.
static bool has_more(const struct ps_why *why, const struct ps_cause *a, const struct ps_cause *b,
                     bool skips_callers)
{
    const double all = share_of(why, a, PS_NO_ID).trials;
    double shared_depth = 0, lacking_depth = 0;
    for (uint32_t id = 0; id < a->tree.function_count; id++) {
        const struct ps_call_function *function = ps_call_tree_function(&a->tree, id);
        if (function->thread != ps_cause_end(a) || function->label == PS_NO_ID ||
            (double)ps_all_samples(function->in[PS_SLOW]) < MUCH * all)
            continue;
        struct ps_share in_a = share_of(why, a, function->label);
        const struct ps_share in_b = share_of(why, b, function->label);
        // Frames come into a group for what they have by luck too, which is about one sample each.
        if (ps_fraction(in_a) < NEARLY_ALL)
            in_a.hits -= (double)a->frames;
        if (ps_fraction(in_a) >= fmax(MUCH, NEXT_TO_NONE_RATIO * ps_fraction(in_b)) &&
            ps_stands_out(in_a, in_b))
            lacking_depth = fmax(lacking_depth, mean_depth(function));
        if (skips_callers && fmin(ps_fraction(in_a), ps_fraction(in_b)) >= NEARLY_ALL &&
            ps_why_is_own(why, function->label) && ps_why_is_rare(why, function->label))
            shared_depth = fmax(shared_depth, mean_depth(function));
    }
    return lacking_depth > shared_depth;
}

static bool has_same_code(const struct ps_why *why, const struct ps_cause *a, const struct ps_cause *b,
                          bool skips_callers)
{
    return !has_more(why, a, b, skips_callers) && !has_more(why, b, a, skips_callers);
}

static bool has_same_kind(const struct ps_cause *a, const struct ps_cause *b)
{
    return a->kind == b->kind && ps_cause_end(a) == ps_cause_end(b);
}

static bool has_same_size(const struct ps_why *why, const struct ps_cause *a, const struct ps_cause *b)
{
    const double a_us = ps_ratio(a->extra_us, a->frames), b_us = ps_ratio(b->extra_us, b->frames);
    return fmax(a_us, b_us) <= SIZE_RATIO * fmin(a_us, b_us) + why->log->timing.period_us / 2;
}

bool ps_causes_match(const struct ps_why *why, const struct ps_cause *group, const struct ps_cause *part,
                     bool is_lenient)
{
    if (!has_same_kind(group, part) || group->key != part->key)
        return false;
    return is_lenient || group->key == PS_NO_ID ||
           (group->deep_key == part->deep_key && has_same_size(why, group, part) &&
            has_same_code(why, group, part, false));
}

// Says whether `b` is much in the function that `a` is known by, or stays in the same rare one.
static bool is_related(const struct ps_why *why, const struct ps_cause *a, const struct ps_cause *b)
{
    const bool is_rare =
        a->deep_key != PS_NO_ID && ps_why_is_own(why, a->deep_key) && ps_why_is_rare(why, a->deep_key);
    return ps_fraction(share_of(why, b, a->key)) >= 0.5 ||
           (is_rare && ps_fraction(share_of(why, b, a->deep_key)) >= 0.5);
}

static bool is_periodic(const struct ps_why *why, const struct ps_cause *cause)
{
    return ps_cause_rhythm(why, cause).period_us > 0;
}

static bool fills_beats(const struct ps_why *why, const struct ps_cause *large, const struct ps_cause *small)
{
    struct ps_cause both = {0};
    ps_cause_merge_episodes(&both, large);
    ps_cause_merge_episodes(&both, small);
    const bool fills = both.episode_count > large->episode_count && ps_cause_rhythm(why, &both).is_unbroken;
    ps_cause_free(&both);
    return fills && !is_periodic(why, small);
}

// A rare function is one cause at any size, unless a rhythm shows that two things call on it.
static bool has_two_sizes(const struct ps_why *why, const struct ps_cause *a, const struct ps_cause *b)
{
    const bool has_gap = SIZE_RATIO * fmin(a->most_us, b->most_us) < fmax(a->least_us, b->least_us);
    const size_t fewest = PS_MIN(a->episode_count, b->episode_count);
    return has_gap && fewest >= RECURRING &&
           ((!ps_why_is_rare(why, a->key) && fewest > RECURRING) || is_periodic(why, a) ||
            is_periodic(why, b));
}

bool ps_causes_are_one(const struct ps_why *why, const struct ps_cause *large, const struct ps_cause *small,
                       enum ps_likeness likeness)
{
    if (!has_same_kind(large, small) || (likeness != PS_SAME_CODE && !has_same_size(why, large, small)) ||
        !(is_related(why, large, small) || is_related(why, small, large)))
        return false;
    if (likeness == PS_SAME_DEEP_KEY && large->deep_key != small->deep_key)
        return false;
    if (likeness == PS_SAME_RHYTHM)
        return large->kind == PS_CAUSE_WORK && fills_beats(why, large, small);
    const bool is_stray = PS_MIN(large->episode_count, small->episode_count) < RECURRING;
    return has_same_code(why, large, small, likeness == PS_SAME_CODE && is_stray) &&
           !has_two_sizes(why, large, small);
}
