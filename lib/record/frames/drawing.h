// Telling where one frame ends and the next begins, among the reports of drawing in one window.
//
// The X server reports each request that draws. Most games make one a frame, but an image may come in strips,
// and an old game clears its window and then draws each sprite. Time alone cannot part those from the frames
// of a fast game. So the main sign is the anchor:
// the largest area that is drawn, which each frame draws once.
//
//     clear sprite sprite   clear sprite sprite      top middle bottom top middle bottom
//     ^                     ^                        ^                 ^
//
// Where nothing recurs, as when only what has changed is drawn, a pause begins a frame.
#ifndef PROFSTREAM_RECORD_FRAMES_DRAWING_H
#define PROFSTREAM_RECORD_FRAMES_DRAWING_H

#include <stdbool.h>
#include <stdint.h>

// The right and bottom edges lie outside it.
struct ps_box {
    int32_t left, top, right, bottom;
};

// Zeroed, it is ready.
struct ps_drawing {
    uint64_t report_us, frame_us;   // of the last report, and the start of its frame
    uint64_t pause_us;              // the usual length of one
    uint32_t reports, last_reports; // in this frame, and the one before
    uint32_t like_frames;           // lately, with the anchor and that many
    bool has_anchor, was_held_up;   // in this frame

    struct ps_box anchor;
    uint64_t anchor_us, period_us; // when it was last drawn, and how long it usually takes to recur
    uint32_t recurrences;          // lately, in about that time

    // A burst is the reports between two pauses. A game may draw its anchor several times in each.
    uint64_t burst_us;
    uint32_t anchors, last_anchors; // in this burst, and the one before
    uint32_t like_bursts;           // lately, with that many
};

// Takes the report that `box` was drawn in a window of so many pixels, and says whether that begins a frame.
// The time never falls.
bool ps_drawing_add(struct ps_drawing *drawing, struct ps_box box, uint64_t window_pixels, uint64_t us);

#endif
