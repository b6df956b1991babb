// What ps-frames asks of a frame log before it prints, draws or selects.
#include "profstream/views/frames/frames.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>
#include <math.h>

static void warn_of_gaps(const struct ps_frame_log *log, const struct ps_error *error)
{
    const struct ps_frame_times *timing = &log->timing;
    if (timing->missing_ticks && !log->is_selection)
        ps_warn(error, "parts of frames are missing: %s %" PRIu64 " tick%s; %s",
                log->has_dropped ? "the recorder dropped" : "a filter or the recorder left out",
                timing->missing_ticks, ps_plural(timing->missing_ticks),
                ps_frame_times_are_exact(timing)
                    ? "the times are still exact, but the blame may be wrong"
                    : "a frame that starts or ends in a gap is left out of the percentiles");
    if (log->ticks_without_subject)
        ps_warn(error,
                "parts of frames are missing: the main thread is not in %" PRIu64
                " tick%s, as after a filter, so the blame may be wrong",
                log->ticks_without_subject, ps_plural(log->ticks_without_subject));
    if (timing->frameless_captures && !log->is_selection)
        ps_warn(error, "there are no frames in %" PRIu32 " of the %" PRIu32 " captures",
                timing->frameless_captures, timing->captures);
    if (isinf(log->threshold_us))
        ps_warn(error, "no frame is whole, so there is no median to judge by; give --slower-than MS");
}

bool ps_frames_finish(struct ps_frame_log *log, const struct ps_table_style *style, struct ps_error *error)
{
    if (!ps_frame_log_finish(log, error) || !ps_frame_log_need_frames(log, error))
        return false;
    if (ps_overview_sample_count(log->overview) == 0)
        return true;
    warn_of_gaps(log, error);
    if (log->boundary.query && (log->options.keeps_lines || style->format != PS_TABLE_TEXT)) {
        char *caveat = ps_frame_log_describe_boundary(log);
        ps_warn(error, "%s", caveat);
        free(caveat);
    }
    return true;
}
