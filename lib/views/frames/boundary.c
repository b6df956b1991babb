// Frames from a boundary function, and how far they can be trusted.
#include "model.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>
#include <math.h>

static void end_run(struct ps_runs *runs)
{
    runs->count += runs->present > 0;
    runs->of_one += runs->present == 1;
    runs->of_two += runs->present == 2;
    runs->present = 0;
}

void ps_boundary_update(struct ps_boundary *boundary, struct ps_text stack, struct ps_frame_tick *tick)
{
    tick->is_in_boundary = ps_query_search(boundary->query, stack);
    if (tick->is_in_boundary) {
        end_run(&boundary->work);
        boundary->calls.present++;
    } else {
        if (boundary->calls.present > 0)
            boundary->frame++;
        end_run(&boundary->calls);
        boundary->work.present++;
    }
    boundary->ticks++;
    tick->frame = boundary->frame;
}

// A run that lasts a tick or more is sometimes seen at two ticks. If that rarely happens, the runs are
// shorter than a tick, and many fall between two ticks.
static bool are_often_missed(const struct ps_runs *runs)
{
    return ps_runs_are_brief(runs) && runs->of_two < runs->of_one / 4;
}

// Ticks do not show how long a stretch shorter than a tick is, only what share of the time such stretches
// take. So the estimate needs a frame rate.
static void add_remedy(const struct ps_frames *frames, const struct ps_runs *runs, struct ps_buffer *text)
{
    enum { MOST_HZ = 1000, HZ_STEP = 50 };
    const double period_us = fmax(frames->timing.period_us, 1);
    const double due = (double)frames->boundary.ticks * period_us / PS_USUAL_FRAME_US;
    const double seen_share = fmin((double)runs->of_one / due, 0.5);
    const double hz = HZ_STEP * ceil(1e6 / period_us / seen_share / HZ_STEP);
    if (due > 2 * (double)runs->count)
        ps_buffer_format(text, " At 60 frames a second, about %.0f of %.0f were missed.",
                         due - (double)runs->count, due);
    if (hz <= MOST_HZ)
        ps_buffer_format(text, " Record with --hz %.0f, or with --frame-counter.", hz);
    else
        ps_buffer_format(text, " It would take --hz %.0f, and the most is %d: record with --frame-counter.",
                         hz, MOST_HZ);
}

char *ps_frames_describe_boundary(const struct ps_frames *frames)
{
    const struct ps_runs *calls = &frames->boundary.calls, *work = &frames->boundary.work;
    const struct ps_runs *runs = work->of_one > calls->of_one ? work : calls;
    if (are_often_missed(work))
        runs = work;
    else if (are_often_missed(calls))
        runs = calls;
    const bool missed = are_often_missed(runs);
    const char *outcome = "few were missed, unless a late frame cuts that call short";
    if (runs->of_one)
        outcome = missed ? "many were probably missed" : "some may have been missed";
    struct ps_buffer text = {0};
    ps_buffer_format(
        &text,
        "%s: %s %s that falls between two ticks (%.2f ms) is missed, and joins two frames. "
        "Of the %" PRIu64 " seen, %.0f%% lasted for one tick only, so %s.",
        missed ? "FRAMES ARE BEING JOINED, so their count and times are wrong" : "frames are coarse",
        runs == work ? "work between calls of" : "a call of", ps_query_label(frames->boundary.query).bytes,
        frames->timing.period_us / 1000, runs->count, ps_percent(runs->of_one, runs->count), outcome);
    if (missed)
        add_remedy(frames, runs, &text);
    if (ps_frames_judges_work(frames))
        ps_buffer_add_string(&text, " A long stay in that function may be many frames, so only the time "
                                    "outside it makes a frame slow.");
    ps_buffer_string(&text);
    return text.bytes;
}
