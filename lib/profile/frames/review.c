// Holding each long frame against the ordinary ones: it may move to where its work was done, shrink to the
// part in which the loop stood still, or go.
#include "review.h"
#include "store.h"

#include "profstream/base/alloc.h"

#include <math.h>

struct review {
    struct ps_frame_log *log;
    struct ps_replay replay;
    struct ps_lag *lag;
    struct ps_idle *idle;
};

// Returns how many ticks before a frame may hold its work. Beside a very long frame, they do not matter.
static size_t lag_ticks(const struct review *review, const struct ps_video_frame *frame)
{
    enum { MOST_TICKS = 2048 };
    const struct ps_frame_log *log = review->log;
    const struct ps_logged_capture *capture = &log->store->captures[frame->capture - 1];
    const bool has_other_presenter =
        capture->presenter_tid && capture->subject != PS_NO_ID &&
        capture->presenter_tid != ps_frame_log_thread(log, capture->subject)->tid;
    if (!(log->is_from_display || has_other_presenter) || frame->end - frame->first > MOST_TICKS)
        return 0;
    const double ticks = ceil((PS_MOST_LAG_FRAMES + 1) * log->ordinary_us / fmax(log->timing.period_us, 1));
    const uint64_t earliest = PS_MAX(review->replay.next, frame->capture > 1 ? capture[-1].end : 0);
    return (size_t)PS_MIN((uint64_t)fmin(ticks, MOST_TICKS), frame->first - earliest);
}

// Keeps only `still` of the ticks in `work`.
static void take_out_idling(struct ps_frame_log *log, struct ps_video_frame *frame, struct ps_stretch work,
                            struct ps_stretch still)
{
    const uint64_t tick_us = frame->us / work.length, before_us = (still.first - work.first) * tick_us;
    log->idle_us += frame->us - still.length * tick_us;
    ps_frame_times_leave_out(&log->timing, frame);
    if (frame->kind == PS_FRAME_WHOLE && frame->us >= PS_PAUSE_US) {
        log->drawn_frames--;
        log->drawn_us -= frame->us;
    }
    frame->start_us += before_us;
    frame->axis_us += before_us;
    frame->us = still.length * tick_us;
    frame->ticks = still.length;
    frame->kind = PS_FRAME_PARTIAL;
}

// Idling is judged only where the samples cover the frame, and a whole frame was lost.
static bool may_be_idle(const struct ps_frame_log *log, const struct ps_video_frame *frame, size_t ticks)
{
    return !log->boundary.query && ticks >= 3 && ticks >= frame->ticks / 2 &&
           (double)frame->us > 2 * log->ordinary_us;
}

// Returns whether the frame has changed.
static bool review_frame(struct review *review, struct ps_video_frame *frame)
{
    struct ps_frame_log *log = review->log;
    const struct ps_stretch own = {lag_ticks(review, frame), (size_t)(frame->end - frame->first)};
    const uint64_t first = frame->first - own.first;
    if (own.length == 0)
        return false;
    ps_lag_clear(review->lag);
    ps_idle_clear(review->idle);
    while (ps_replay_next(&review->replay, first, frame->end)) {
        if (own.first > 0)
            ps_lag_add_tick(review->lag, &review->replay);
        ps_idle_add_tick(review->idle, &review->replay, review->replay.index >= frame->first);
    }
    if (review->replay.next < frame->end)
        return false; // the temporary file has failed
    const struct ps_stretch work = own.first > 0 ? ps_lag_find_work(review->lag, own) : own;
    struct ps_stretch still = work;
    if (may_be_idle(log, frame, own.length))
        still = ps_idle_find_standstill(review->idle, work, frame->us, log->store->longest_ordinary_us);
    frame->ticks += work.length - own.length;
    if (still.length < work.length)
        take_out_idling(log, frame, work, still);
    frame->first = first + still.first;
    frame->end = frame->first + still.length;
    return still.first != own.first || still.length != own.length;
}

bool ps_frame_log_review(struct ps_frame_log *log, bool *has_changed, struct ps_error *error)
{
    struct review review = {log, ps_replay_start(log), ps_lag_create(log), ps_idle_create(log)};
    struct ps_spool kept = {0};
    ps_spool_rewind(&log->slow_frames);
    for (struct ps_video_frame frame; ps_spool_next_into(&log->slow_frames, &frame, sizeof frame);) {
        *has_changed |= review_frame(&review, &frame);
        if ((double)frame.us > log->threshold_us)
            ps_spool_add(&kept, 0, PS_KEY(frame));
    }
    const bool ok = ps_replay_end(&review.replay, error);
    ps_spool_free(&log->slow_frames);
    log->slow_frames = kept;
    ps_lag_destroy(review.lag);
    ps_idle_destroy(review.idle);
    return ok;
}
