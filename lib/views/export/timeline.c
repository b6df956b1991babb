// Keeping each thread's samples, and putting them in time order.
#include "timeline.h"

#include "profstream/base/alloc.h"

void ps_timeline_free(struct ps_timeline *timeline)
{
    for (size_t i = 0; i < timeline->track_count; i++)
        free(timeline->tracks[i].moments);
    free(timeline->tracks);
    free(timeline->shifts_us);
}

void ps_timeline_add(struct ps_timeline *timeline, uint32_t thread, uint64_t time_us, uint32_t stack)
{
    timeline->tracks = ps_extend(timeline->tracks, &timeline->track_count, &timeline->track_capacity,
                                 (size_t)thread + 1, sizeof *timeline->tracks);
    struct ps_track *track = &timeline->tracks[thread];
    track->moments = ps_grow(track->moments, &track->capacity, track->count + 1, sizeof *track->moments);
    track->moments[track->count++] = (struct ps_moment){time_us, (uint32_t)timeline->capture_count, stack};
    ps_timeline_pass(timeline, time_us);
}

void ps_timeline_pass(struct ps_timeline *timeline, uint64_t time_us)
{
    timeline->first_us = timeline->samples++ ? PS_MIN(timeline->first_us, time_us) : time_us;
    timeline->last_us = PS_MAX(timeline->last_us, time_us);
}

void ps_timeline_end_capture(struct ps_timeline *timeline, uint64_t interval_us)
{
    if (timeline->samples == 0)
        return;
    const uint64_t shift_us = timeline->capture_count ? timeline->end_us - timeline->first_us : 0;
    timeline->shifts_us = ps_grow(timeline->shifts_us, &timeline->capture_capacity,
                                  timeline->capture_count + 1, sizeof *timeline->shifts_us);
    timeline->shifts_us[timeline->capture_count++] = shift_us;
    timeline->end_us = timeline->last_us + shift_us + interval_us;
    timeline->samples = timeline->last_us = 0;
}

static int compare_moments(const void *left, const void *right)
{
    const struct ps_moment *a = left, *b = right;
    if (a->capture != b->capture)
        return PS_COMPARE(a->capture, b->capture);
    return a->time_us != b->time_us ? PS_COMPARE(a->time_us, b->time_us) : PS_COMPARE(a->stack, b->stack);
}

struct ps_track ps_timeline_track(const struct ps_timeline *timeline, uint32_t thread)
{
    const struct ps_track track =
        thread < timeline->track_count ? timeline->tracks[thread] : (struct ps_track){0};
    for (size_t i = 1; i < track.count; i++) {
        const struct ps_moment *moment = &track.moments[i];
        if (moment->capture == moment[-1].capture && moment->time_us < moment[-1].time_us) {
            ps_sort(track.moments, track.count, sizeof *track.moments, compare_moments);
            break;
        }
    }
    return track;
}
