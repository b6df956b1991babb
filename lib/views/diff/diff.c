// Reading two streams, and choosing the measure in which they compare.
#include "write.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>

struct ps_diff *ps_diff_create(const struct ps_diff_options *options)
{
    struct ps_diff *diff = ps_alloc(1, sizeof *diff);
    diff->options = *options;
    for (size_t side = 0; side < PS_DIFF_SIDES; side++)
        diff->sides[side] = ps_side_create(options->folded);
    return diff;
}

void ps_diff_destroy(struct ps_diff *diff)
{
    if (!diff)
        return;
    ps_match_free(&diff->match);
    for (size_t side = 0; side < PS_DIFF_SIDES; side++)
        ps_side_destroy(diff->sides[side]);
    free(diff);
}

struct ps_sink ps_diff_sink(struct ps_diff *diff, enum ps_diff_side side)
{
    return ps_side_sink(diff->sides[side]);
}

static bool has_frames(const struct ps_side *side)
{
    return ps_overview_span(side->overview).us > 0 &&
           ps_overview_per_frame(side->overview, 0).kind != PS_CELL_NONE;
}

static void warn_of_span(const struct ps_diff *diff, size_t side, const struct ps_error *error)
{
    const struct ps_span span = ps_overview_span(diff->sides[side]->overview);
    const char *name = diff->options.names[side];
    if (span.ticks_present < span.ticks)
        ps_warn(error, "%s: %" PRIu64 " of %" PRIu64 " ticks are present, and costs are over the whole span",
                name, span.ticks_present, span.ticks);
    if (span.is_merged)
        ps_warn(error,
                "%s: a thread has more samples than there are ticks, so its costs are too high; keep the # "
                "lines when you join captures",
                name);
    else if (!has_frames(diff->sides[side]) && has_frames(diff->sides[!side]))
        ps_warn(error, "%s has no frame count, so both are compared by share of time", name);
}

// The same wait would be `[outside game code]` on one side and a function on the other, and seem a change.
static void warn_of_resolving(const struct ps_diff *diff, size_t side, const struct ps_error *error)
{
    const struct ps_side *own = diff->sides[side], *other = diff->sides[!side];
    if (own->has_system_outside && !own->has_system_function && other->has_system_function)
        ps_warn(error,
                "%s lacks the system's functions that %s has, so they show as changes; give ps-resolve the "
                "same options for both, such as -a",
                diff->options.names[side], diff->options.names[!side]);
}

bool ps_diff_write(struct ps_diff *diff, struct ps_output *output, struct ps_error *error)
{
    for (size_t side = 0; side < PS_DIFF_SIDES; side++) {
        ps_side_finish(diff->sides[side]);
        if (ps_overview_sample_count(diff->sides[side]->overview) == 0)
            return ps_fail_placed(error, "%s: no samples to compare", diff->options.names[side]);
    }
    for (size_t side = 0; side < PS_DIFF_SIDES; side++) {
        warn_of_span(diff, side, error);
        warn_of_resolving(diff, side, error);
    }
    diff->per_frame = has_frames(diff->sides[PS_DIFF_BEFORE]) && has_frames(diff->sides[PS_DIFF_AFTER]);
    diff->match = ps_match_sides(diff->sides, diff->options.merge_threads, error);
    if (diff->options.folded)
        return ps_diff_write_folded(diff, output, error);
    return ps_diff_write_tables(diff, output, error);
}
