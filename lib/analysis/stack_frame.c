// Turning a function's trace and its solved heights into a frame for each instruction, and keeping those.
#include "profstream/analysis/stack_frame.h"

#include "profstream/base/alloc.h"
#include "profstream/base/rank.h"
#include "trace.h"

#include <stdatomic.h>

// Instructions in a row that have the same frame.
struct run {
    uint32_t rva, end;
    struct ps_stack_frame frame;
};

struct runs {
    size_t count;
    struct run items[];
};

struct ps_frame_tracer {
    struct ps_callees callees;
    struct ps_unwind_tables *tables;
};

struct ps_frame_tracer *ps_frame_tracer_create(const struct ps_analysis *analysis,
                                               struct ps_unwind_tables *tables, struct ps_decoder *decoder)
{
    struct ps_frame_tracer *tracer = ps_alloc(1, sizeof *tracer);
    *tracer = (struct ps_frame_tracer){ps_callees_start(analysis, decoder), tables};
    return tracer;
}

void ps_frame_tracer_destroy(struct ps_frame_tracer *tracer)
{
    if (tracer)
        ps_callees_free(&tracer->callees);
    free(tracer);
}

static bool exact_height(const struct ps_height *heights, struct ps_stack_place place, int32_t *height)
{
    const struct ps_height *known = &heights[place.unknown];
    if (!known->is_confirmed || known->likely > PS_MAX_FRAME_BYTES)
        return false;
    *height = known->likely + place.difference;
    return true;
}

static void place_fp(const struct ps_height *heights, struct ps_stack_place fp, struct ps_frame_rule *rule)
{
    enum { MOST_SLACK = 256 };
    const struct ps_height *height = &heights[fp.unknown];
    rule->has_fp = exact_height(heights, fp, &rule->above_fp);
    if (rule->has_fp || !height->is_known || height->most > PS_MAX_FRAME_BYTES ||
        height->most - height->least > MOST_SLACK)
        return;
    rule->has_fp = true;
    rule->above_fp = height->least + fp.difference;
    rule->fp_slack = (uint32_t)(height->most - height->least);
}

static struct ps_frame_rule rule_of(const struct ps_height *heights, uint32_t index,
                                    const struct ps_path_state *state)
{
    const struct ps_height *height = &heights[index];
    struct ps_frame_rule rule = {.has_height = height->is_known && height->most <= PS_MAX_FRAME_BYTES};
    if (rule.has_height) {
        rule.is_confirmed = height->is_confirmed;
        rule.least = (uint32_t)height->least;
        rule.likely = (uint32_t)height->likely;
        rule.most = (uint32_t)height->most;
    }
    if (state->fp_use == PS_FP_IS_IN_FRAME)
        place_fp(heights, state->fp, &rule);
    rule.kind = rule.has_height || rule.has_fp ? PS_RULE_CALLER : PS_RULE_NONE;
    int32_t saved_at = 0;
    if (state->has_saved_fp && exact_height(heights, state->saved_fp, &saved_at)) {
        rule.callers_fp = PS_FP_ON_STACK;
        rule.callers_fp_at = -saved_at;
    } else if (state->fp_use == PS_FP_IS_CALLERS && !state->has_saved_fp) {
        rule.callers_fp = PS_FP_IN_REGISTER;
    }
    return rule;
}

static struct ps_removal removal(int64_t least, int64_t most)
{
    return (struct ps_removal){(uint16_t)PS_MIN(PS_MAX(least, 0), UINT16_MAX),
                               (uint16_t)PS_MIN(PS_MAX(most, 0), UINT16_MAX)};
}

static struct ps_removal expected_removal(const struct ps_height *before, const struct ps_height *after)
{
    if (before->is_confirmed && after->is_confirmed)
        return removal(before->likely - after->likely, before->likely - after->likely);
    if (before->is_known && after->is_known)
        return removal(before->least - after->most, before->most - after->least);
    return PS_ANY_REMOVAL;
}

static bool are_equal(const struct ps_stack_frame *a, const struct ps_stack_frame *b)
{
    return ps_frame_rules_equal(&a->rule, &b->rule) && a->pushed == b->pushed &&
           a->expects.least == b->expects.least && a->expects.most == b->expects.most;
}

static int compare_runs(const void *a, const void *b)
{
    return PS_COMPARE(((const struct run *)a)->rva, ((const struct run *)b)->rva);
}

static struct runs *merge_runs(struct runs *runs)
{
    ps_sort(runs->items, runs->count, sizeof *runs->items, compare_runs);
    size_t kept = 0;
    for (size_t i = 0; i < runs->count; i++) {
        struct run *last = kept ? &runs->items[kept - 1] : NULL;
        if (last && last->end == runs->items[i].rva && are_equal(&last->frame, &runs->items[i].frame))
            last->end = runs->items[i].end;
        else
            runs->items[kept++] = runs->items[i];
    }
    runs->count = kept;
    return ps_resize(runs, 1, sizeof *runs + kept * sizeof *runs->items);
}

static struct runs *trace_function(struct ps_frame_tracer *tracer, const struct ps_function *function)
{
    struct ps_callees *callees = &tracer->callees;
    const struct ps_image *image = callees->analysis->image;
    const uint64_t start = function->start - image->base, end = start + function->size;
    const bool callees_remove = image->bits == 32 && image->format == PS_IMAGE_PE;
    const struct ps_callee self = ps_callee_at(callees, function->start);
    struct ps_trace trace = ps_trace_function(callees, tracer->tables, function);
    struct ps_height *heights = ps_heights_solve(trace.count, trace.constraints, trace.constraint_count);
    struct runs *runs = ps_alloc(1, sizeof *runs + trace.count * sizeof *runs->items);
    for (uint32_t i = 0; i < trace.count; i++) {
        const struct ps_traced *traced = &trace.instructions[i];
        if (traced->length == 0 || traced->rva < start || traced->rva >= end)
            continue;
        struct ps_stack_frame frame = {rule_of(heights, i, &traced->state), traced->state.pushed,
                                       PS_ANY_REMOVAL, PS_ANY_REMOVAL};
        if (self.kind == PS_CALLEE_RETURNS)
            frame.removes = removal(self.bytes, self.bytes);
        if (traced->is_indirect_call && callees_remove)
            frame.expects = expected_removal(&heights[i], &heights[traced->next]);
        runs->items[runs->count++] = (struct run){traced->rva, traced->rva + traced->length, frame};
    }
    free(heights);
    ps_trace_free(&trace);
    return merge_runs(runs);
}

// Two threads may trace one function at once, rather than wait. They get the same result, and one is kept.
static const struct runs *runs_of(struct ps_frame_tracer *tracer, const struct ps_function *function)
{
    const struct ps_image_part *part = ps_analysis_part_at(tracer->callees.analysis, function->start);
    _Atomic(void *) *kept = &part->frames[function - part->functions.items];
    void *known = atomic_load(kept);
    if (known || !part->code)
        return known;
    struct runs *traced = trace_function(tracer, function);
    if (atomic_compare_exchange_strong(kept, &known, traced))
        return traced;
    free(traced);
    return known;
}

struct ps_stack_frame ps_stack_frame_at(struct ps_frame_tracer *tracer, const struct ps_function *function,
                                        uint64_t va)
{
    const struct runs *runs = runs_of(tracer, function);
    const uint64_t rva = va - tracer->callees.analysis->image->base;
    const size_t rank = runs ? PS_RANK(runs->items, runs->count, rva, rva) : 0;
    if (rank > 0 && rva < runs->items[rank - 1].end)
        return runs->items[rank - 1].frame;
    return (struct ps_stack_frame){.removes = PS_ANY_REMOVAL, .expects = PS_ANY_REMOVAL};
}
