// The two questions that review.c asks of each long frame.
#ifndef PROFSTREAM_PROFILE_FRAMES_REVIEW_H
#define PROFSTREAM_PROFILE_FRAMES_REVIEW_H

#include "profstream/profile/frames/replay.h"

// A frame is seen at most so many frames after its work.
enum { PS_MOST_LAG_FRAMES = 3 };

// A loop that draws nothing for this long has been paused, and that time is left out of the frame rate.
enum { PS_PAUSE_US = 750000 };

// Some of the ticks that were added since the last clearing, which count from 0.
struct ps_stretch {
    size_t first, length;
};

// lag.c: when was the frame's work done?

struct ps_lag;

struct ps_lag *ps_lag_create(const struct ps_frame_log *log);
void ps_lag_destroy(struct ps_lag *lag);
void ps_lag_clear(struct ps_lag *lag);
void ps_lag_add_tick(struct ps_lag *lag, const struct ps_replay *replay);

// `frame` ends with the last tick. Returns the ticks of its work, which are the same or earlier ones.
struct ps_stretch ps_lag_find_work(struct ps_lag *lag, struct ps_stretch frame);

// idle.c: did the loop stand still, or only have nothing to show?

struct ps_idle;

struct ps_idle *ps_idle_create(const struct ps_frame_log *log);
void ps_idle_destroy(struct ps_idle *idle);
void ps_idle_clear(struct ps_idle *idle);
void ps_idle_add_tick(struct ps_idle *idle, const struct ps_replay *replay, bool is_in_frame);

// Returns the ticks of `work` in which the loop stood still: all, some or none. The frame took `us`, and the
// loop may be out of sight for `ordinary_us` without standing still.
struct ps_stretch ps_idle_find_standstill(const struct ps_idle *idle, struct ps_stretch work, uint64_t us,
                                          double ordinary_us);

#endif
