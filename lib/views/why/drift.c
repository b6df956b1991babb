// Finding uneven pacing and a slow-down, from the ordinary frames' times in each tenth of the stream.
#include "contrast.h"

#include <math.h>

enum { TENTHS = 10, LEAST_FRAMES = 5 }; // in a tenth

// A player notices a change of a quarter. A display's own times are out by a millisecond or so.
#define NOTICEABLE 0.25
#define LEAST_JUMP_US 4000.0
#define LEAST_RISE_US 2000.0

struct tenth {
    struct ps_tick_range stretch;
    uint64_t frames;
    uint64_t jumps; // frames that differ noticeably from the one before
    double us;
    double peaks_us; // the sum of the longer frames of the jumps
};

static double mean_us(const struct tenth *tenth)
{
    return ps_ratio(tenth->us, tenth->frames);
}

static double least_jump_us(double frame_us)
{
    return fmax(LEAST_JUMP_US, NOTICEABLE * frame_us);
}

// The frames of a load are not paced.
static void measure(struct ps_frame_log *log, const struct ps_trend *load, struct tenth *tenths)
{
    struct ps_video_frame frame, last = {0};
    uint64_t all = 0, count = 0, in_a_row = 0;
    for (ps_frame_log_rewind(log); ps_frame_log_next_ordinary(log, &frame);)
        all++;
    for (ps_frame_log_rewind(log); count < all && ps_frame_log_next_ordinary(log, &frame); last = frame) {
        struct tenth *tenth = &tenths[count++ * TENTHS / all];
        if (tenth->frames++ == 0)
            tenth->stretch = (struct ps_tick_range){.first = frame.first, .start_us = frame.axis_us};
        tenth->stretch.end = frame.end;
        tenth->stretch.end_us = frame.axis_us + frame.us;
        tenth->us += (double)frame.us;
        const double least_us = least_jump_us((double)(frame.us + last.us) / 2);
        // The frame after a stutter often hurries.
        in_a_row = frame.is_exact && frame.number == last.number + 1 ? in_a_row + 1 : 0;
        if (in_a_row > 1 && fabs((double)frame.us - (double)last.us) > least_us &&
            !(load->is_found && ps_tick_range_has(&load->stretch, frame.first))) {
            tenth->jumps++;
            tenth->peaks_us += fmax((double)frame.us, (double)last.us);
        }
    }
}

// Adds a later tenth to a sum of them.
static void add(struct tenth *sum, const struct tenth *more)
{
    if (sum->frames == 0)
        sum->stretch = more->stretch;
    sum->stretch.end = more->stretch.end;
    sum->stretch.end_us = more->stretch.end_us;
    sum->frames += more->frames;
    sum->jumps += more->jumps;
    sum->us += more->us;
}

static struct tenth sum_of(const struct tenth *from, const struct tenth *to)
{
    struct tenth sum = {0};
    while (from <= to)
        add(&sum, from++);
    return sum;
}

// Pacing

// One late frame in forty makes enough jumps.
static bool is_uneven(const struct tenth *tenth)
{
    return 20 * tenth->jumps >= tenth->frames;
}

// Returns PS_FRAME_SORTS for a frame in an even tenth.
static enum ps_frame_sort sort_of(const struct tenth *tenths, const struct ps_video_frame *frame)
{
    const struct tenth *tenth = tenths;
    while (tenth < tenths + TENTHS - 1 && frame->axis_us >= tenth->stretch.end_us)
        tenth++;
    if (!is_uneven(tenth))
        return PS_FRAME_SORTS;
    return (double)frame->us > (mean_us(tenth) + ps_ratio(tenth->peaks_us, tenth->jumps)) / 2 ? PS_SLOW
                                                                                              : PS_ORDINARY;
}

static bool explain_pacing(const struct ps_why *why, const struct tenth *tenths, struct ps_trend *trend,
                           struct ps_error *error)
{
    struct tenth sorts[PS_FRAME_SORTS + 1] = {0};
    ps_frame_log_rewind(why->log);
    for (struct ps_video_frame frame; ps_frame_log_next_ordinary(why->log, &frame);)
        add(&sorts[sort_of(tenths, &frame)], &(struct tenth){.frames = 1, .us = (double)frame.us});
    trend->usual_us = mean_us(&sorts[PS_ORDINARY]);
    trend->slow_us = mean_us(&sorts[PS_SLOW]);
    trend->slow_frames = sorts[PS_SLOW].frames;
    if (trend->slow_frames == 0)
        return true;
    struct ps_contrast contrast = {0};
    struct ps_replay replay = ps_replay_start(why->log);
    while (ps_contrast_next(&replay, &trend->stretch)) {
        const struct ps_video_frame *frame = ps_replay_ordinary_frame(&replay);
        if (frame && sort_of(tenths, frame) != PS_FRAME_SORTS)
            ps_contrast_add(&contrast, why, &replay, sort_of(tenths, frame));
    }
    ps_contrast_find_growth(&contrast, why, trend->slow_us / trend->usual_us, trend);
    ps_call_tree_free(&contrast.tree);
    return ps_replay_end(&replay, error);
}

// A busy machine or a display upsets a few frames by a little. So it takes seconds of them, and the less they
// are explained, the more frequent and large the jumps must be.

static bool find_pacing(const struct ps_why *why, const struct tenth *tenths, struct ps_trend *trend,
                        struct ps_error *error)
{
    enum { LEAST_UNEVEN_US = 2000000, FREQUENT_PERCENT = 15 };
    struct tenth uneven = {0};
    for (const struct tenth *tenth = tenths; tenth < tenths + TENTHS; tenth++)
        if (is_uneven(tenth))
            add(&uneven, tenth);
    trend->stretch = uneven.stretch;
    if (uneven.us < LEAST_UNEVEN_US)
        return true;
    if (!explain_pacing(why, tenths, trend, error))
        return false;
    const double percent = ps_percent(uneven.jumps, uneven.frames);
    const bool is_large = trend->slow_us > (1 + 2 * NOTICEABLE) * trend->usual_us;
    // A loop that skips a turn with nothing to draw takes twice as long, and sleeps for the same share of it.
    const bool skips_turns = trend->keeps_share && trend->parts[0].purpose == PS_PURPOSE_SLEEP &&
                             fabs(trend->slow_us / trend->usual_us - 2) < 0.1;
    if (skips_turns || trend->slow_us - trend->usual_us < least_jump_us(trend->usual_us))
        trend->is_found = false;
    else if (trend->part_count == 0)
        trend->is_found = is_large && percent >= 2 * FREQUENT_PERCENT;
    else
        trend->is_found =
            percent >= FREQUENT_PERCENT || (is_large && trend->parts[0].purpose != PS_PURPOSE_SLEEP);

    return true;
}

// A slow-down

// Says whether the frames grow noticeably, hardly ever shrink, and do so in many steps. A change of scene is
// one step, which two tenths may share.
static bool is_gradual(const struct tenth *from, const struct tenth *to)
{
    const double rise_us = mean_us(to) - mean_us(from);
    double largest_us = 0, second_us = 0, falls_us = 0;
    for (const struct tenth *tenth = from; tenth < to; tenth++) {
        const double step_us = mean_us(tenth + 1) - mean_us(tenth);
        second_us = fmax(second_us, fmin(step_us, largest_us));
        largest_us = fmax(largest_us, step_us);
        falls_us += fmax(-step_us, 0);
    }
    return rise_us >= fmax(LEAST_RISE_US, NOTICEABLE * mean_us(from)) && falls_us < rise_us / 4 &&
           largest_us + second_us < 0.85 * rise_us;
}

// Gives the first third and the last of the largest gradual rise.
static bool find_rise(const struct tenth *tenths, struct tenth *ends, struct ps_trend *trend)
{
    const struct tenth *from = tenths, *to = tenths;
    for (const struct tenth *a = tenths; a < tenths + TENTHS; a++)
        for (const struct tenth *b = a + 1; b < tenths + TENTHS; b++)
            if (mean_us(b) - mean_us(a) > mean_us(to) - mean_us(from) && is_gradual(a, b)) {
                from = a;
                to = b;
            }
    ends[PS_ORDINARY] = sum_of(from, from + (to - from) / 3);
    ends[PS_SLOW] = sum_of(to - (to - from) / 3, to);
    *trend = (struct ps_trend){from < to, sum_of(from, to).stretch, mean_us(from), .slow_us = mean_us(to)};
    return trend->is_found;
}

// Under vertical sync, work that grows gradually halves the frame rate at once. Gives the frames before and
// after such a step, if it lasts to the end and leaves under 40 frames a second.
static bool find_step(const struct tenth *tenths, struct tenth *ends, struct ps_trend *trend)
{
    enum { POOR_FRAME_US = 25000 };
    const struct tenth *const last = &tenths[TENTHS - 1], *after = last + 1;
    while (after > tenths && mean_us(after - 1) > POOR_FRAME_US)
        after--;
    if (after < tenths + 2 || after >= last)
        return false;
    ends[PS_ORDINARY] = sum_of(tenths, after - 1);
    ends[PS_SLOW] = sum_of(after, last);
    *trend = (struct ps_trend){.stretch = ends[PS_SLOW].stretch,
                               mean_us(&ends[PS_ORDINARY]),
                               mean_us(&ends[PS_SLOW]),
                               .is_sudden = true};
    trend->is_found = trend->slow_us > (1 + 2 * NOTICEABLE) * trend->usual_us;
    return trend->is_found;
}

static bool find_slow_down(const struct ps_why *why, const struct tenth *tenths, struct ps_trend *trend,
                           struct ps_error *error)
{
    struct tenth ends[PS_FRAME_SORTS];
    if (!find_rise(tenths, ends, trend) && !find_step(tenths, ends, trend))
        return true;
    struct ps_contrast contrast = {0};
    struct ps_replay replay = ps_replay_start(why->log);
    for (enum ps_frame_sort sort = 0; sort < PS_FRAME_SORTS; sort++)
        while (ps_contrast_next(&replay, &ends[sort].stretch))
            if (ps_replay_ordinary_frame(&replay))
                ps_contrast_add(&contrast, why, &replay, sort);
    ps_contrast_find_growth(&contrast, why, mean_us(&ends[PS_SLOW]) / mean_us(&ends[PS_ORDINARY]), trend);
    ps_call_tree_free(&contrast.tree);
    return ps_replay_end(&replay, error);
}

bool ps_why_find_drift(const struct ps_why *why, struct ps_trend *trends, struct ps_error *error)
{
    struct tenth tenths[TENTHS] = {0};
    measure(why->log, &trends[PS_TREND_LOAD], tenths);
    if (tenths[TENTHS - 1].frames < LEAST_FRAMES)
        return true;
    return find_pacing(why, tenths, &trends[PS_TREND_PACING], error) &&
           find_slow_down(why, tenths, &trends[PS_TREND_SLOW_DOWN], error);
}
