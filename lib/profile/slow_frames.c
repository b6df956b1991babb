// Deciding which frames are slow, and which long ones are only the program starting or ending.
//
// A program's first frames load and warm up, and nobody sees those as a stutter. If a capture begins with the
// program's first frames, start-up lasts until three ordinary frames come in a row. With frames of 900, 5,
// 300, 16, 17, 16 and 80 ms, it covers the first three, and only the last is slow. In any other capture,
// start-up is just the partial frame in which the recorder arrived.
#include "profstream/profile/frame_times.h"

#include "profstream/base/alloc.h"
#include "profstream/base/figures.h"

#include <math.h>

enum { SETTLED_RUN = 3, MOST_START_UP_FRAMES = 30 };

double ps_frame_times_mean_us(const struct ps_frame_times *timing, double most_us)
{
    double sum_us = 0;
    uint64_t frames = 0;
    for (uint32_t id = 0; timing->histogram && id < ps_map_count(timing->histogram); id++) {
        const double us = (double)*(const uint64_t *)ps_map_key_struct(timing->histogram, id);
        const uint64_t count = *(const uint64_t *)ps_map_value(timing->histogram, id);
        if (us <= most_us) {
            sum_us += us * (double)count;
            frames += count;
        }
    }
    return ps_ratio(sum_us, frames);
}

double ps_frame_times_slow_us(const struct ps_frame_times *timing, double usual_us)
{
    return usual_us + fmax(usual_us, 2 * timing->period_us);
}

// The search for the end of one capture's start-up. Places count the frames that come before.
struct search {
    uint32_t capture;
    uint64_t first_place, run;
    bool is_from_start, is_first_partial;
};

static void find_start_ups(struct ps_frame_times *timing)
{
    struct search search = {0};
    ps_spool_rewind(&timing->frames);
    for (struct ps_video_frame frame; ps_spool_next_into(&timing->frames, &frame, sizeof frame);) {
        const uint64_t place = timing->frames.count - 1;
        if (frame.kind == PS_FRAME_NONE)
            continue;
        if (frame.capture != search.capture)
            search = (struct search){frame.capture, place, .is_from_start = frame.number <= 1,
                                     .is_first_partial = frame.kind == PS_FRAME_PARTIAL};
        const bool is_ordinary = frame.kind == PS_FRAME_WHOLE && !ps_frame_is_slow(timing, &frame);
        search.run = is_ordinary ? search.run + 1 : 0;
        uint64_t *settled = &timing->settled[frame.capture];
        // Without an ordinary frame, this is a selection of slow ones, and all of them count.
        if (is_ordinary && search.is_first_partial)
            *settled = PS_MAX(*settled, search.first_place + 1);
        if (search.is_from_start && search.run == SETTLED_RUN) {
            if (place - search.first_place < MOST_START_UP_FRAMES)
                *settled = place;
            search.is_from_start = false;
        }
    }
}

// Says whether the frame that was read last is long, but no stutter.
static bool is_left_out(const struct ps_frame_times *timing, const struct ps_video_frame *frame)
{
    return ps_frame_is_slow(timing, frame) &&
           (frame->is_exit || timing->frames.count <= timing->settled[frame->capture]);
}

void ps_frame_times_judge(struct ps_frame_times *timing, double threshold_us)
{
    timing->threshold_us = threshold_us;
    timing->settled = ps_alloc((size_t)timing->captures + 1, sizeof *timing->settled);
    find_start_ups(timing);
    ps_spool_rewind(&timing->frames);
    for (struct ps_video_frame frame; ps_spool_next_into(&timing->frames, &frame, sizeof frame);) {
        if (!is_left_out(timing, &frame))
            continue;
        if (frame.is_exit)
            timing->exit_us += frame.us;
        else
            timing->start_up_us += frame.us;
        if (frame.kind != PS_FRAME_WHOLE)
            continue;
        --*(uint64_t *)ps_map_at(timing->histogram, PS_KEY(frame.us));
        timing->whole--;
        timing->whole_us -= frame.us;
        timing->exact -= frame.is_exact;
    }
}

bool ps_frame_times_next(struct ps_frame_times *timing, struct ps_video_frame *frame)
{
    if (!ps_spool_next_into(&timing->frames, frame, sizeof *frame))
        return false;
    if (is_left_out(timing, frame))
        frame->kind = PS_FRAME_NONE;
    return true;
}
