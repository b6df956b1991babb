// Telling where one frame ends and the next begins, among the reports of drawing in one window.
#include "drawing.h"

#include "profstream/base/alloc.h"

enum {
    SHORTEST_PAUSE_US = 1000,
    LONGEST_PAUSE_US = 16000,  // a longer one counts as this in the average
    LONGEST_PERIOD_US = 50000, // what recurs more slowly is an animation within the frames
    HABIT = 2,                 // times in a row, after which the next is expected to be the same
    STRONGEST_HABIT = 6,
    MOST_ANCHORS_IN_A_FRAME = 4,
};

static uint64_t pixels_of(struct ps_box box)
{
    return (uint64_t)(box.right - box.left) * (uint64_t)(box.bottom - box.top);
}

// Two areas that each cover most of the window are the same for our purpose.
static bool is_anchor(const struct ps_drawing *drawing, struct ps_box box, uint64_t window_pixels)
{
    return memcmp(&box, &drawing->anchor, sizeof box) == 0 ||
           4 * PS_MIN(pixels_of(box), pixels_of(drawing->anchor)) > 3 * window_pixels;
}

// A habit outlasts the odd exception, such as a stutter.
static uint32_t follow_habit(uint32_t strength, bool has_held)
{
    return has_held ? PS_MIN(strength + 1, STRONGEST_HABIT) : strength - (strength > 0);
}

static void end_burst(struct ps_drawing *drawing, uint64_t us)
{
    const bool is_brief = drawing->report_us - drawing->burst_us < us - drawing->report_us;
    const bool is_alike = is_brief && drawing->anchors == drawing->last_anchors;
    drawing->like_bursts = follow_habit(drawing->like_bursts, is_alike);
    if (drawing->like_bursts == 0) {
        drawing->last_anchors = drawing->anchors;
        drawing->like_bursts = is_brief;
    }
    drawing->anchors = 0;
    drawing->burst_us = us;
}

// Says whether the anchor is drawn again within one frame: by habit, or as a sprite is erased and put back.
static bool is_overdrawn(const struct ps_drawing *drawing, uint64_t window_pixels, uint64_t us)
{
    const bool is_habit = drawing->like_bursts >= HABIT && drawing->last_anchors <= MOST_ANCHORS_IN_A_FRAME;
    // After a stutter two frames may come in one burst.
    if (is_habit && drawing->anchors < 2 * drawing->last_anchors &&
        drawing->anchors % drawing->last_anchors != 0)
        return true;
    return 16 * pixels_of(drawing->anchor) < window_pixels && us - drawing->frame_us < SHORTEST_PAUSE_US;
}

static void add_period(struct ps_drawing *drawing, uint64_t period_us)
{
    const uint64_t usual_us = drawing->period_us, slack_us = usual_us / 4 + SHORTEST_PAUSE_US;
    const bool is_usual =
        period_us <= PS_MIN(usual_us + slack_us, LONGEST_PERIOD_US) && period_us + slack_us >= usual_us;
    drawing->recurrences = follow_habit(drawing->recurrences, is_usual);
    if (is_usual)
        drawing->period_us = (3 * usual_us + period_us) / 4;
    else if (drawing->recurrences == 0)
        drawing->period_us = PS_MIN(period_us, LONGEST_PERIOD_US);
}

static bool add_anchor(struct ps_drawing *drawing, uint64_t window_pixels, uint64_t us, bool begins_by_pause)
{
    const bool recurs = drawing->has_anchor && !is_overdrawn(drawing, window_pixels, us);
    if (recurs || !drawing->has_anchor)
        add_period(drawing, us - drawing->anchor_us);
    drawing->anchor_us = us;
    drawing->anchors++;
    return recurs || begins_by_pause;
}

// A game that keeps time may pause between its drawing calls. If it does, or if its frames are all alike, a
// frame that lacks some of its reports has only been held up, though just once for long.
static bool does_pause_end_frame(struct ps_drawing *drawing, uint64_t us)
{
    const bool keeps_time = drawing->recurrences >= HABIT;
    if (keeps_time && 4 * (us - drawing->frame_us) < 3 * drawing->period_us)
        return false;
    if ((!keeps_time && drawing->like_frames < HABIT) || drawing->reports >= drawing->last_reports ||
        drawing->was_held_up)
        return true;
    drawing->was_held_up = us - drawing->frame_us > LONGEST_PAUSE_US;
    return false;
}

static void begin_frame(struct ps_drawing *drawing, uint64_t us, bool opens_with_anchor)
{
    if (!opens_with_anchor && us - drawing->anchor_us > 2 * drawing->period_us)
        drawing->recurrences = drawing->like_frames = 0;
    drawing->frame_us = us;
    drawing->like_frames =
        follow_habit(drawing->like_frames, opens_with_anchor && drawing->reports == drawing->last_reports);
    drawing->last_reports = drawing->reports;
    drawing->reports = 0;
    drawing->has_anchor = drawing->was_held_up = false;
}

bool ps_drawing_add(struct ps_drawing *drawing, struct ps_box box, uint64_t window_pixels, uint64_t us)
{
    const uint64_t gap_us = us - drawing->report_us;
    const bool is_after_pause = gap_us > PS_MAX(drawing->pause_us / 4, SHORTEST_PAUSE_US);
    if (gap_us > SHORTEST_PAUSE_US)
        drawing->pause_us = (3 * drawing->pause_us + PS_MIN(gap_us, LONGEST_PAUSE_US)) / 4;
    if (is_after_pause)
        end_burst(drawing, us);
    bool begins = is_after_pause && does_pause_end_frame(drawing, us);
    const bool is_anchor_lost = us - drawing->anchor_us > LONGEST_PERIOD_US && !drawing->was_held_up;
    const bool is_old_anchor = is_anchor(drawing, box, window_pixels);
    const bool is_new_anchor =
        !is_old_anchor && (is_anchor_lost || pixels_of(box) > pixels_of(drawing->anchor));
    if (is_old_anchor) {
        begins = add_anchor(drawing, window_pixels, us, begins);
    } else if (is_new_anchor) {
        // Drawing that neither pauses nor recurs must not read as one endless frame.
        begins |= is_anchor_lost && us - drawing->frame_us > LONGEST_PERIOD_US;
        drawing->anchor = box;
        drawing->anchor_us = us;
        drawing->period_us = drawing->recurrences = drawing->like_frames = 0;
        drawing->anchors = 1;
    }
    if (begins)
        begin_frame(drawing, us, is_old_anchor);
    drawing->has_anchor |= is_old_anchor || is_new_anchor;
    drawing->reports++;
    drawing->report_us = us;
    return begins;
}
