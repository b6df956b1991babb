// The slow frames, each with a function to blame.
#ifndef PROFSTREAM_VIEWS_FRAMES_BLAME_H
#define PROFSTREAM_VIEWS_FRAMES_BLAME_H

#include "profstream/profile/frames/replay.h"

struct ps_blamed_frame {
    uint64_t number, start_us, us, axis_us, samples;
    uint32_t capture;
    uint32_t function; // to blame, or PS_NO_ID without samples
    float percent;     // of the samples have it on their stack
    bool is_partial;
};

// Goes through the slow frames in order.
bool ps_frames_blame(struct ps_frame_log *log,
                     void (*visit)(void *context, const struct ps_blamed_frame *frame), void *context,
                     struct ps_error *error);

// Returns the label that stands for the innermost function of a sample that has none of the program's.
uint32_t ps_frames_no_caller(const struct ps_frame_log *log);

#endif
