// The gaps between a cause's episodes are held against their median, once in frames and once in time.
// Nearly all must be the median or, where an episode was too short to count, twice or three times that,
// and they must be too many for chance. So gaps of 60, 60, 120 and 60 frames have a period, and 50, 60,
// 75 and 64 have none.
#include "rhythm.h"

#include "profstream/base/alloc.h"

#include <math.h>

enum { LEAST_GAPS = 3, MOST_MULTIPLE = 3 };
#define TOLERANCE 0.03      // of the period
#define MOST_TOLERANCE 0.15 // even if the clock is coarser than that

static int compare_gaps(const void *left, const void *right)
{
    return PS_COMPARE(*(const double *)left, *(const double *)right);
}

struct beat {
    double period; // the mean of the gaps that fit, or else the median
    bool is_periodic, is_strict, is_unbroken;
};

// `blur` is the error that the clock can add to a gap. Sorts the gaps.
static struct beat find_beat(double *gaps, size_t count, double blur)
{
    ps_sort(gaps, count, sizeof *gaps, compare_gaps);
    const double median = gaps[(count - 1) / 2];
    const double tolerance = fmin(fmax(TOLERANCE * median, blur), MOST_TOLERANCE * median);
    double sum = 0, periods = 0;
    size_t fits = 0, singles = 0, equals = 0;
    for (size_t i = 0; median > 0 && i < count; i++) {
        const double multiple = round(gaps[i] / median);
        if (multiple < 1 || multiple > MOST_MULTIPLE || fabs(gaps[i] - multiple * median) > tolerance)
            continue;
        sum += gaps[i];
        periods += multiple;
        fits++;
        singles += multiple == 1;
        equals += gaps[i] == multiple * median;
    }
    // The median fits itself. Any other gap might, by the part of a period that the tolerance covers.
    const double many = 1e6;
    const struct ps_share chance = {many * 2 * tolerance / median, many};
    if (singles < LEAST_GAPS ||
        !ps_stands_out((struct ps_share){(double)fits - 1, (double)count - 1}, chance) ||
        5 * fits < 4 * count || 2 * singles < count)
        return (struct beat){.period = median};
    return (struct beat){sum / periods, true, equals == fits, fits == count};
}

struct ps_rhythm ps_cause_rhythm(const struct ps_why *why, const struct ps_cause *cause)
{
    struct ps_rhythm rhythm = {0};
    double *frames = ps_alloc(cause->episode_count + 1, sizeof *frames);
    double *times = ps_alloc(cause->episode_count + 1, sizeof *times);
    size_t count = 0;
    for (size_t i = 1; i < cause->episode_count; i++) {
        const struct ps_episode *last = &cause->episodes[i - 1], *next = &cause->episodes[i];
        if (next->capture != last->capture)
            continue;
        frames[count] = (double)next->number - (double)last->number;
        times[count++] = (double)next->start_us - (double)last->start_us;
    }
    if (count >= LEAST_GAPS) {
        // A timer's work waits for the next frame, and a frame's start may be seen a tick late.
        const struct ps_frame_times *timing = &why->log->timing;
        const double frame_us = why->log->has_frames ? why->log->ordinary_us : PS_USUAL_FRAME_US;
        const double blur_us = frame_us + (ps_frame_times_are_exact(timing) ? 0 : timing->period_us);
        const struct beat by_frames = why->log->has_frames ? find_beat(frames, count, 0) : (struct beat){0};
        const struct beat by_time = find_beat(times, count, blur_us);
        if (by_frames.is_periodic || by_time.is_periodic)
            rhythm = (struct ps_rhythm){by_time.period, by_frames.period,
                                        by_frames.is_strict || !by_time.is_periodic,
                                        by_frames.is_unbroken || by_time.is_unbroken};
    }
    free(frames);
    free(times);
    return rhythm;
}
