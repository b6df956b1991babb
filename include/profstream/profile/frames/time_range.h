// Keeping to one stretch of each capture, by the times that its samples have.
#ifndef PROFSTREAM_PROFILE_FRAMES_TIME_RANGE_H
#define PROFSTREAM_PROFILE_FRAMES_TIME_RANGE_H

#include "profstream/stream/sink.h"

// Zeroed, it holds all time.
struct ps_time_range {
    uint64_t from_us;
    uint64_t to_us; // the first that is left out, or 0 for no end
};

// Set `range`, and zero the rest.
struct ps_time_filter {
    struct ps_time_range range;
    struct ps_sink next;
    bool is_in_tick, has_passed_any;
    uint64_t tick, tick_us; // a tick is kept or left out whole, by the time of its first sample
    uint64_t latest_us;
};

// Returns a sink that passes on the ticks and frames within the range. A frame across an end of it becomes a
// partial one. `filter` must outlive the sink.
struct ps_sink ps_time_filter_sink(struct ps_time_filter *filter, struct ps_sink next);

// At the end of the input: fails if there were samples, but none in the range.
bool ps_time_filter_check(const struct ps_time_filter *filter, struct ps_error *error);

#endif
