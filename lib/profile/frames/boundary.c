// Frames from a boundary function, and how far they can be trusted.
#include "profstream/profile/frames/boundary.h"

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

void ps_boundary_end_capture(struct ps_boundary *boundary)
{
    boundary->frame = boundary->calls.present = boundary->work.present = 0;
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
static void add_remedy(const struct ps_boundary *boundary, double period_us, const struct ps_runs *runs,
                       struct ps_buffer *text)
{
    enum { MOST_HZ = 1000, HZ_STEP = 50 };
    const double due = (double)boundary->ticks * period_us / PS_USUAL_FRAME_US;
    const double seen_share = fmin((double)runs->of_one / due, 0.5);
    const double hz = HZ_STEP * ceil(1e6 / period_us / seen_share / HZ_STEP);
    if (due > 2 * (double)runs->count)
        ps_buffer_format(text, " At 60 frames a second, about %.0f of %.0f were missed.",
                         due - (double)runs->count, due);
    if (hz <= MOST_HZ)
        ps_buffer_format(text, " Record with --hz %.0f.", hz);
    else
        ps_buffer_format(text, " It would take --hz %.0f, and the most is %d.", hz, MOST_HZ);
}

// The calls that were seen say nothing of those that were not: the first call may take a second, and the rest
// a microsecond. So their number is held against the stream's own frame count, or else against any real game.
static bool are_frames_unseen(const struct ps_boundary *boundary, const struct ps_span *span,
                              uint64_t median_us)
{
    enum { LEAST_CALLS = 3, ENOUGH_CALLS = 10, LONGEST_FRAME_US = 200000 };
    const uint64_t seen = boundary->calls.count;
    if (span->frames)
        return seen < span->frames / 2;
    if (seen < ENOUGH_CALLS)
        return seen < LEAST_CALLS || span->us > seen * LONGEST_FRAME_US;
    return median_us > LONGEST_FRAME_US;
}

static char *describe_unseen(const struct ps_boundary *boundary, const struct ps_span *span, double period_us)
{
    const uint64_t seen = boundary->calls.count;
    struct ps_buffer text = {0};
    ps_buffer_format(&text,
                     "SAMPLES CANNOT SEE THE FRAMES, so their count and times are wrong: only %" PRIu64
                     " call%s of %s showed in %.2f s",
                     seen, ps_plural(seen), ps_query_label(boundary->query).bytes, (double)span->us / 1e6);
    if (span->frames)
        ps_buffer_format(&text, ", but the stream counts %" PRIu64 " frames. Leave out --boundary.",
                         span->frames);
    else
        ps_buffer_format(&text,
                         ". Calls that fall between two ticks (%.2f ms) are missed. Name a function that "
                         "takes longer.",
                         period_us / 1000);
    ps_buffer_string(&text);
    return text.bytes;
}

char *ps_boundary_describe(const struct ps_boundary *boundary, const struct ps_span *span, double period_us,
                           uint64_t median_us)
{
    if (are_frames_unseen(boundary, span, median_us))
        return describe_unseen(boundary, span, period_us);
    const struct ps_runs *calls = &boundary->calls, *work = &boundary->work;
    const struct ps_runs *runs = work->of_one > calls->of_one ? work : calls;
    if (are_often_missed(work))
        runs = work;
    else if (are_often_missed(calls))
        runs = calls;
    const bool missed = are_often_missed(runs);
    const char *outcome = "none as long as those was missed, but a far shorter one would leave no trace";
    if (runs->of_one)
        outcome = missed ? "many were probably missed" : "some may have been missed";
    struct ps_buffer text = {0};
    ps_buffer_format(
        &text,
        "%s: %s %s that falls between two ticks (%.2f ms) is missed, and joins two frames. "
        "Of the %" PRIu64 " seen, %.0f%% lasted for one tick only, so %s.",
        missed ? "FRAMES ARE BEING JOINED, so their count and times are wrong" : "frames are coarse",
        runs == work ? "work between calls of" : "a call of", ps_query_label(boundary->query).bytes,
        period_us / 1000, runs->count, ps_percent(runs->of_one, runs->count), outcome);
    if (missed)
        add_remedy(boundary, fmax(period_us, 1), runs, &text);
    if (ps_boundary_judges_work(boundary))
        ps_buffer_add_string(&text, " A long stay in that function may be many frames, so only the time "
                                    "outside it makes a frame slow.");
    ps_buffer_string(&text);
    return text.bytes;
}
