// Choosing samples by what their thread was doing: the one implementation of --running and --on-cpu.
//
// A view needs every sample to measure time and video frames, so the filter passes them all on, and marks
// those that the view must not count.
#ifndef PROFSTREAM_PROFILE_ACTIVITY_FILTER_H
#define PROFSTREAM_PROFILE_ACTIVITY_FILTER_H

#include "profstream/stream/sink.h"

// The mark is a flag that has no letter. Never format a sample that has it.
#define PS_FLAG_LEFT_OUT (UINT64_C(1) << 63)

static inline bool ps_is_left_out(const struct ps_sample *sample)
{
    return (sample->flags & PS_FLAG_LEFT_OUT) != 0;
}

// Zeroed, it leaves nothing out.
struct ps_activity_filter {
    uint64_t flags; // a sample that has any of these is left out
    uint64_t left_out;
    struct ps_sink next;
};

// Returns a sink that feeds `next`, until the next call. `filter` must outlive it.
struct ps_sink ps_activity_filter_sink(struct ps_activity_filter *filter, struct ps_sink next);

#endif
