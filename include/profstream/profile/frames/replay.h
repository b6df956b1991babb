// Reading a frame log's samples again: tick by tick, or one slow frame at a time. One replay runs at a time.
#ifndef PROFSTREAM_PROFILE_FRAMES_REPLAY_H
#define PROFSTREAM_PROFILE_FRAMES_REPLAY_H

#include "profstream/profile/frames/log.h"

struct ps_logged_sample {
    struct ps_short_stack stack;
    uint32_t stack_id; // dense; it stands for another stack once the replay has forgotten its stacks
    enum ps_activity activity;
    struct ps_outside_facts outside;
    uint32_t owner_tid; // of the lock that it waits for, or 0
    uint32_t tick;      // in a struct ps_logged_frame: from 0 in the frame
    bool has_run;       // it waits, but has run since the tick before
    bool is_left_out;   // by --running or --on-cpu, which the log keeps only of the subject
};

static inline bool ps_is_waiting(const struct ps_logged_sample *sample)
{
    return sample->activity == PS_BLOCKED || sample->activity == PS_WAITING;
}

struct ps_replay {
    struct ps_frame_log *log;

    // The present tick. What it points to is valid until the next is read.
    uint64_t index, time_us, axis_us;
    uint32_t capture; // from 1
    struct ps_logged_sample *samples;
    size_t count;
    const struct ps_logged_sample *subject; // or NULL

    bool skips_others; // if set, a tick has only the subject's sample

    // If set, it is called before the stacks are forgotten, or come to be another subject's.
    void (*before_forgetting)(void *context);
    void *context;

    uint64_t next; // the index of the tick to come
    size_t capacity;
    struct ps_buffer stacks;
    size_t *stack_starts; // in `stacks`, by id
    size_t stack_count, stack_capacity;
    struct ps_frame_walk {
        struct ps_video_frame frame;
        bool is_started, is_over;
    } frames, slow_frames;
};

struct ps_replay ps_replay_start(struct ps_frame_log *log);

// Reads the next tick whose index is at least `first`. Returns false if there is none below `end`.
bool ps_replay_next(struct ps_replay *replay, uint64_t first, uint64_t end);

// Each returns the frame of that sort which holds the present tick, or NULL. A frame is of both sorts if the
// threshold is below an ordinary frame's time.
const struct ps_video_frame *ps_replay_ordinary_frame(struct ps_replay *replay);
const struct ps_video_frame *ps_replay_slow_frame(struct ps_replay *replay);

// `id` is below the replay's `stack_count`.
struct ps_short_stack ps_replay_stack(const struct ps_replay *replay, uint32_t id);

// Frees the replay. Fails if a temporary file did.
bool ps_replay_end(struct ps_replay *replay, struct ps_error *error);

// Outside a replay: go to the first of all frames, and read the next that is not slow by its time.
void ps_frame_log_rewind(struct ps_frame_log *log);
bool ps_frame_log_next_ordinary(struct ps_frame_log *log, struct ps_video_frame *frame);

// The samples of a very long frame are thinned to a few hundred ticks, evenly spread.
struct ps_logged_frame {
    struct ps_video_frame video;
    uint64_t subject_samples;               // with those that were thinned out
    const struct ps_logged_sample *samples; // in tick order
    size_t count;
    const struct ps_logged_sample *after; // the second tick after the frame, unless that is in a slow one
    size_t after_count;
};

// Goes through the slow frames in order. What `visit` is given is valid only during the call.
bool ps_frame_log_visit_slow(struct ps_frame_log *log,
                             void (*visit)(void *context, const struct ps_logged_frame *frame), void *context,
                             struct ps_error *error);

#endif
