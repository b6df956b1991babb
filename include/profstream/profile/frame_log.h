// The frame log: every thread's samples, kept by video frame, so that the slow frames can be held against the
// ordinary ones. What is slow depends on the whole input, so the samples wait in a temporary file.
#ifndef PROFSTREAM_PROFILE_FRAME_LOG_H
#define PROFSTREAM_PROFILE_FRAME_LOG_H

#include "profstream/profile/frame_times.h"
#include "profstream/profile/stack_counts.h"
#include "profstream/profile/tick_tracker.h"

struct ps_frame_log_options {
    struct ps_subject_choice subject; // by default the thread that presents the frames, else the main one
    bool has_threshold;
    double threshold_ms;
};

struct ps_frame_log {
    struct ps_frame_log_options options;
    struct ps_overview *overview;
    struct ps_label_table *labels;
    struct ps_frame_times timing;
    const struct ps_thread_info *subject; // in the last capture that has one; or NULL

    // Once finished.
    bool has_frames;                 // and a way to judge them
    double ordinary_us;              // the time of an ordinary frame, or 0 if there is none
    struct ps_stack_counts ordinary; // the samples of the ordinary frames; without frames, all samples
    struct ps_stack_counts slow;

    struct ps_frame_log_store *store;
};

struct ps_frame_log *ps_frame_log_create(const struct ps_frame_log_options *options);
void ps_frame_log_destroy(struct ps_frame_log *log);

// Takes resolved samples, in tick order.
struct ps_sink ps_frame_log_sink(struct ps_frame_log *log);

// Ends the input, gives the warnings, judges the frames and counts the samples.
bool ps_frame_log_finish(struct ps_frame_log *log, struct ps_error *error);

// Returns the thread that a struct ps_short_stack names, or NULL for a subject that was never seen.
const struct ps_thread_info *ps_frame_log_thread(const struct ps_frame_log *log, uint32_t thread);

struct ps_logged_sample {
    struct ps_short_stack stack;
    enum ps_activity activity;
    uint32_t owner_tid; // of the lock that it waits for, or 0
    uint32_t tick;      // from 0 in its frame
};

// The samples of a very long frame are thinned to a few hundred ticks, evenly spread.
struct ps_logged_frame {
    struct ps_video_frame video;
    const struct ps_logged_sample *samples; // in tick order
    size_t count;
    uint64_t stride;                      // each tick that was kept stands for so many
    const struct ps_logged_sample *after; // the second tick after the frame, if that is in an ordinary one
    size_t after_count;
};

// Goes through the slow frames in order. What `visit` is given is valid only during the call.
bool ps_frame_log_visit_slow(struct ps_frame_log *log,
                             void (*visit)(void *context, const struct ps_logged_frame *frame), void *context,
                             struct ps_error *error);

#endif
