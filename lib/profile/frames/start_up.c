// How long a program took to start.
#include "store.h"

struct ps_start_up ps_frame_log_start_up(struct ps_frame_log *log)
{
    struct ps_start_up start_up = {0};
    const struct ps_logged_capture *capture = log->store->captures;
    if (!log->has_frames || log->is_selection || log->boundary.query || capture->is_attached)
        return start_up;
    ps_frame_log_rewind(log);
    for (struct ps_video_frame frame; ps_frame_log_next(log, &frame) && frame.capture == 1;) {
        const bool is_first = frame.first == 0 && (frame.number == PS_NO_FRAME || frame.number == 0) &&
                              frame.end < capture->end;
        const bool is_long = (double)frame.us > log->store->longest_ordinary_us;
        if (!is_first && frame.axis_us >= capture->start_up_end_us)
            break;
        if (is_first)
            start_up.first_frame_us = frame.axis_us + frame.us;
        if (is_long)
            start_up = (struct ps_start_up){start_up.first_frame_us, frame.axis_us + frame.us, frame.end};
    }
    return start_up;
}
