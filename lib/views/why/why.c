// The steps from a stream to its report.
#include "causes.h"
#include "follow.h"
#include "purposes.h"
#include "trend.h"
#include "write.h"

#include "profstream/base/alloc.h"

struct ps_why *ps_why_create(const struct ps_why_options *options)
{
    struct ps_why *why = ps_alloc(1, sizeof *why);
    why->options = *options;
    why->trends = ps_alloc(PS_TREND_KINDS, sizeof *why->trends);
    why->options.frames.finds_stalls = true;
    why->log = ps_frame_log_create(&why->options.frames);
    // A command that names a function by its address must know which others hold that address.
    ps_overview_symbols(why->log->overview);
    return why;
}

void ps_why_destroy(struct ps_why *why)
{
    if (!why)
        return;
    ps_why_follower_destroy(why->follower);
    ps_why_free_causes(why);
    free(why->trends);
    ps_frame_log_destroy(why->log);
    free(why);
}

struct ps_sink ps_why_sink(struct ps_why *why)
{
    if (!why->options.follow)
        return ps_frame_log_sink(why->log);
    why->follower = ps_why_follower_create(why);
    return ps_why_follower_sink(why->follower);
}

// The log's axis starts at --from, but a reader counts from the start of the recording. A start-up's stretch
// is only shown as a length.
static void shift_trends(struct ps_trend *trends, uint64_t from_us)
{
    for (enum ps_trend_kind kind = 0; kind < PS_TREND_KINDS; kind++) {
        if (trends[kind].first_frame_us > 0)
            trends[kind].first_frame_us += from_us;
        if (trends[kind].is_found && kind != PS_TREND_START_UP) {
            trends[kind].stretch.start_us += from_us;
            trends[kind].stretch.end_us += from_us;
        }
    }
}

bool ps_why_write(struct ps_why *why, struct ps_output *output, struct ps_error *error)
{
    if (why->follower && !ps_why_follower_finish(why->follower, error))
        return false;
    if (!ps_frame_log_finish(why->log, error) || !ps_why_find_causes(why, error))
        return false;
    if (why->options.frames.boundary && !ps_frame_log_need_frames(why->log, error))
        return false;
    why->renders_in_software = ps_why_renders_in_software(why);
    if (!ps_why_find_loads(why, why->trends, error) || !ps_why_find_drift(why, why->trends, error))
        return false;
    shift_trends(why->trends, why->options.frames.range.from_us);
    why->low_rate = why->log->is_selection ? 0 : ps_frame_times_low_rate(&why->log->timing);
    const bool is_text = why->options.style.format == PS_TABLE_TEXT;
    return ps_table_finish(is_text ? ps_why_write_text(why, output) : ps_why_write_data(why, output, error),
                           error);
}
