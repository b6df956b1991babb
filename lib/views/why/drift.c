// Finding uneven pacing and a gradual slow-down, from the times of the ordinary frames in each tenth of the
// stream.
#include "contrast.h"

#include <math.h>

enum { TENTHS = 10, LEAST_FRAMES = 5 }; // in a tenth

// A player notices a change of a quarter. A display's own times are out by a millisecond or so.
#define NOTICEABLE 0.25
#define LEAST_JUMP_US 4000.0
#define LEAST_RISE_US 2000.0

struct tenth {
    struct ps_stretch stretch;
    uint64_t frames;
    uint64_t jumps; // frames that differ noticeably from the one before
    double us;
};

static double mean_us(const struct tenth *tenth)
{
    return ps_ratio(tenth->us, tenth->frames);
}

static void measure(struct ps_frame_log *log, struct tenth *tenths)
{
    struct ps_video_frame frame, last = {0};
    uint64_t all = 0, count = 0, in_a_row = 0;
    for (ps_frame_log_rewind(log); ps_frame_log_next_ordinary(log, &frame);)
        all++;
    for (ps_frame_log_rewind(log); count < all && ps_frame_log_next_ordinary(log, &frame); last = frame) {
        struct tenth *tenth = &tenths[count++ * TENTHS / all];
        if (tenth->frames++ == 0)
            tenth->stretch = (struct ps_stretch){.first = frame.first, .start_us = frame.axis_us};
        tenth->stretch.end = frame.end;
        tenth->stretch.end_us = frame.axis_us + frame.us;
        tenth->us += (double)frame.us;
        const double least_us = fmax(LEAST_JUMP_US, NOTICEABLE * (double)(frame.us + last.us) / 2);
        // The frame after a stutter often hurries.
        in_a_row = frame.is_exact && frame.number == last.number + 1 ? in_a_row + 1 : 0;
        tenth->jumps += in_a_row > 1 && fabs((double)frame.us - (double)last.us) > least_us;
    }
}

static struct ps_stretch span(const struct tenth *from, const struct tenth *to)
{
    return (struct ps_stretch){from->stretch.first, to->stretch.end, from->stretch.start_us,
                               to->stretch.end_us};
}

// Pacing

// One late frame in ten makes two jumps.
static bool is_uneven(const struct tenth *tenth)
{
    return 5 * tenth->jumps >= tenth->frames;
}

// Returns PS_FRAME_SORTS for a frame in an even tenth.
static enum ps_frame_sort sort_of(const struct tenth *tenths, const struct ps_video_frame *frame)
{
    const struct tenth *tenth = tenths;
    while (tenth < tenths + TENTHS - 1 && frame->axis_us >= tenth->stretch.end_us)
        tenth++;
    if (!is_uneven(tenth))
        return PS_FRAME_SORTS;
    return (double)frame->us > mean_us(tenth) + LEAST_JUMP_US / 2 ? PS_SLOW : PS_ORDINARY;
}

// A busy machine upsets a few frames now and then, so it takes seconds of them.
static bool find_pacing(struct ps_frame_log *log, const struct tenth *tenths, struct ps_trend *trend)
{
    enum { LEAST_UNEVEN_US = 2000000 };
    struct tenth uneven = {0}, sorts[PS_FRAME_SORTS + 1] = {0};
    const struct tenth *first = NULL;
    for (const struct tenth *tenth = tenths; tenth < tenths + TENTHS; tenth++)
        if (is_uneven(tenth)) {
            first = first ? first : tenth;
            uneven = (struct tenth){span(first, tenth), uneven.frames + tenth->frames,
                                    uneven.jumps + tenth->jumps, uneven.us + tenth->us};
        }
    const double frames = (double)uneven.frames;
    if (uneven.us < LEAST_UNEVEN_US || !ps_stands_out((struct ps_share){(double)uneven.jumps, frames},
                                                      (struct ps_share){frames / 10, frames}))
        return false;
    struct ps_video_frame frame;
    for (ps_frame_log_rewind(log); ps_frame_log_next_ordinary(log, &frame);) {
        struct tenth *sort = &sorts[sort_of(tenths, &frame)];
        sort->frames++;
        sort->us += (double)frame.us;
    }
    *trend = (struct ps_trend){sorts[PS_SLOW].frames > 0, uneven.stretch, mean_us(&sorts[PS_ORDINARY]),
                               mean_us(&sorts[PS_SLOW]), .slow_frames = sorts[PS_SLOW].frames};
    return trend->is_found;
}

static bool explain_pacing(const struct ps_why *why, const struct tenth *tenths, struct ps_trend *trend,
                           struct ps_error *error)
{
    struct ps_contrast contrast = {0};
    struct ps_replay replay = ps_replay_start(why->log);
    while (ps_contrast_next(&replay, &trend->stretch)) {
        const struct ps_video_frame *frame = ps_replay_ordinary_frame(&replay);
        if (frame && sort_of(tenths, frame) != PS_FRAME_SORTS)
            ps_contrast_add(&contrast, why, &replay, sort_of(tenths, frame));
    }
    ps_contrast_find_growth(&contrast, why, trend->slow_us / trend->usual_us, trend);
    // A small swing that the program does not explain may be the display's own.
    trend->is_found &= trend->part_count > 0 || trend->slow_us > (1 + 2 * NOTICEABLE) * trend->usual_us;
    ps_call_tree_free(&contrast.tree);
    return ps_replay_end(&replay, error);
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

// Holds the last third of the largest gradual rise against its first third.
static bool find_slow_down(const struct ps_why *why, const struct tenth *tenths, struct ps_trend *trend,
                           struct ps_error *error)
{
    const struct tenth *from = tenths, *to = tenths;
    for (const struct tenth *a = tenths; a < tenths + TENTHS; a++)
        for (const struct tenth *b = a + 1; b < tenths + TENTHS; b++)
            if (mean_us(b) - mean_us(a) > mean_us(to) - mean_us(from) && is_gradual(a, b)) {
                from = a;
                to = b;
            }
    if (from == to)
        return true;
    *trend = (struct ps_trend){true, span(from, to), mean_us(from), .slow_us = mean_us(to)};
    const ptrdiff_t more = (to - from) / 3;
    const struct ps_stretch thirds[PS_FRAME_SORTS] = {span(from, from + more), span(to - more, to)};
    double us[PS_FRAME_SORTS] = {0};
    for (ptrdiff_t i = 0; i <= more; i++) {
        us[PS_ORDINARY] += mean_us(from + i);
        us[PS_SLOW] += mean_us(to - i);
    }
    struct ps_contrast contrast = {0};
    struct ps_replay replay = ps_replay_start(why->log);
    for (enum ps_frame_sort sort = 0; sort < PS_FRAME_SORTS; sort++)
        while (ps_contrast_next(&replay, &thirds[sort]))
            if (ps_replay_ordinary_frame(&replay))
                ps_contrast_add(&contrast, why, &replay, sort);
    ps_contrast_find_growth(&contrast, why, us[PS_SLOW] / us[PS_ORDINARY], trend);
    ps_call_tree_free(&contrast.tree);
    return ps_replay_end(&replay, error);
}

bool ps_why_find_drift(const struct ps_why *why, struct ps_trend *trends, struct ps_error *error)
{
    struct tenth tenths[TENTHS] = {0};
    measure(why->log, tenths);
    if (tenths[TENTHS - 1].frames < LEAST_FRAMES)
        return true;
    struct ps_trend *pacing = &trends[PS_TREND_PACING];
    return (!find_pacing(why->log, tenths, pacing) || explain_pacing(why, tenths, pacing, error)) &&
           find_slow_down(why, tenths, &trends[PS_TREND_SLOW_DOWN], error);
}
