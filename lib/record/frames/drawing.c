// Telling where one frame ends and the next begins, among the reports of drawing in one window.
#include "drawing.h"

#include "profstream/base/alloc.h"

enum {
    SHORTEST_PAUSE_US = 1000,
    LONGEST_PAUSE_US = 16000,  // a longer one counts as this in the average
    LONGEST_PERIOD_US = 50000, // what recurs more slowly is an animation within the frames
    HABIT = 3,                 // times in a row, after which the next is expected to be the same
    MOST_ANCHORS_IN_A_FRAME = 4,
};

static uint64_t pixels_of(struct ps_box box)
{
    return (uint64_t)(box.right - box.left) * (uint64_t)(box.bottom - box.top);
}

static uint64_t moving_average(uint64_t average, uint64_t value)
{
    return average ? (3 * average + value) / 4 : value;
}

// Two areas that each cover most of the window are the same for our purpose.
static bool is_anchor(const struct ps_drawing *drawing, struct ps_box box, uint64_t window_pixels)
{
    return memcmp(&box, &drawing->anchor, sizeof box) == 0 ||
           4 * PS_MIN(pixels_of(box), pixels_of(drawing->anchor)) > 3 * window_pixels;
}

static void end_burst(struct ps_drawing *drawing, uint64_t us)
{
    const bool is_brief = drawing->report_us - drawing->burst_us < us - drawing->report_us;
    const bool is_alike = is_brief && drawing->anchors == drawing->last_anchors;
    // A habit outlasts the odd burst that the scheduler has split or joined.
    if (is_alike)
        drawing->like_bursts = PS_MIN(drawing->like_bursts + 1, 2 * HABIT);
    else if (drawing->like_bursts > 0)
        drawing->like_bursts--;
    if (drawing->like_bursts == 0)
        drawing->last_anchors = drawing->anchors;
    drawing->anchors = 0;
    drawing->burst_us = us;
}

// Says whether the anchor is drawn again within one frame: by habit, or as a sprite is erased and put back.
static bool is_overdrawn(const struct ps_drawing *drawing, uint64_t window_pixels, uint64_t us)
{
    const bool is_habit =
        drawing->like_bursts >= HABIT - 1 && drawing->last_anchors <= MOST_ANCHORS_IN_A_FRAME;
    if (is_habit && drawing->anchors > 0 && drawing->anchors < drawing->last_anchors)
        return true;
    return 16 * pixels_of(drawing->anchor) < window_pixels && us - drawing->frame_us < SHORTEST_PAUSE_US;
}

static bool add_anchor(struct ps_drawing *drawing, uint64_t window_pixels, uint64_t us, bool begins_by_pause)
{
    const bool recurs = drawing->has_anchor && !is_overdrawn(drawing, window_pixels, us);
    if (recurs || !drawing->has_anchor) {
        const uint64_t period_us = PS_MIN(us - drawing->anchor_us, 2 * LONGEST_PERIOD_US);
        drawing->period_us = moving_average(drawing->period_us, period_us);
        drawing->recurrences =
            drawing->period_us <= LONGEST_PERIOD_US ? PS_MIN(drawing->recurrences + 1, HABIT) : 0;
    }
    drawing->anchor_us = us;
    drawing->anchors++;
    return recurs || begins_by_pause;
}

// While the anchor keeps time, a game may pause between its drawing calls, or once be held up among them.
static bool does_pause_end_frame(struct ps_drawing *drawing, uint64_t us)
{
    if (drawing->recurrences < HABIT)
        return true;
    if (4 * (us - drawing->frame_us) < 3 * drawing->period_us)
        return false;
    if (drawing->reports >= drawing->last_reports || drawing->was_held_up)
        return true;
    drawing->was_held_up = true;
    return false;
}

static void begin_frame(struct ps_drawing *drawing, uint64_t us)
{
    if (!drawing->has_anchor)
        drawing->recurrences = 0;
    drawing->pause_us = moving_average(drawing->pause_us, PS_MIN(us - drawing->report_us, LONGEST_PAUSE_US));
    drawing->frame_us = us;
    drawing->last_reports = drawing->reports;
    drawing->reports = 0;
    drawing->has_anchor = drawing->was_held_up = false;
}

bool ps_drawing_add(struct ps_drawing *drawing, struct ps_box box, uint64_t window_pixels, uint64_t us)
{
    const uint64_t gap_us = us - drawing->report_us;
    const bool is_after_pause = gap_us > PS_MAX(drawing->pause_us / 4, SHORTEST_PAUSE_US);
    if (is_after_pause)
        end_burst(drawing, us);
    bool begins = is_after_pause && does_pause_end_frame(drawing, us);
    const bool is_anchor_lost = us - drawing->anchor_us > LONGEST_PERIOD_US && !drawing->was_held_up;
    bool draws_anchor = is_anchor(drawing, box, window_pixels);
    if (draws_anchor) {
        begins = add_anchor(drawing, window_pixels, us, begins);
    } else if (is_anchor_lost || pixels_of(box) > pixels_of(drawing->anchor)) {
        // Drawing that neither pauses nor recurs must not read as one endless frame.
        begins |= is_anchor_lost && us - drawing->frame_us > LONGEST_PERIOD_US;
        drawing->anchor = box;
        drawing->anchor_us = us;
        drawing->period_us = drawing->recurrences = 0;
        drawing->anchors = 1;
        draws_anchor = true;
    }
    if (begins)
        begin_frame(drawing, us);
    drawing->has_anchor |= draws_anchor;
    drawing->reports++;
    drawing->report_us = us;
    return begins;
}
