// What the frame log keeps, for the code that writes it and the steps that read it back.
#ifndef PROFSTREAM_PROFILE_FRAMES_STORE_H
#define PROFSTREAM_PROFILE_FRAMES_STORE_H

#include "profstream/profile/frames/replay.h"
#include "profstream/profile/stacks/stack_table.h"

// The kinds of record in `records`. A sample names its stack by the id that the stack table gave it, and the
// stack itself comes once, before. When the table starts again from id 0, so does a replay, which bounds the
// memory of both.
enum {
    PS_STORED_STACK, // a struct ps_stored_stack and its labels
    PS_STORED_TICK,  // a struct ps_stored_tick and its samples
    PS_STORED_RESTART,
};

struct ps_stored_stack {
    uint32_t thread, depth, ends_outside;
};

struct ps_stored_tick {
    uint64_t time_us, axis_us;
};

// In place of an activity: the sample is in the system's code, in a stream that flags no waits.
enum { PS_STORED_IN_SYSTEM = PS_ACTIVITIES };

// The limit on memory keeps the ids of stacks far below this.
enum { PS_STORED_STACK_MASK = (1 << 26) - 1 };

struct ps_stored_sample {
    unsigned stack : 26, activity : 3, has_run : 1, is_left_out : 1;
    unsigned has_facts : 1; // a struct ps_outside_facts follows
    uint32_t detail; // for a wait, the lock's owner or 0; for PS_STORED_IN_SYSTEM, an id in `addresses`
};

// How often threads were seen at one address in the system's code, and how often twice in a row.
struct ps_address_count {
    uint64_t seen, repeated;
};

// The kinds of record in `lines`. PS_KEPT_TICK comes before the first sample of each tick.
enum { PS_KEPT_NOTE, PS_KEPT_SAMPLE, PS_KEPT_TICK, PS_KEPT_END_OF_CAPTURE };

// A capture that has samples.
struct ps_logged_capture {
    uint64_t end;           // the index of the tick after its last
    uint32_t subject;       // a thread's index, or PS_NO_ID
    uint32_t presenter_tid; // or 0 if it is not known
    bool is_subject_given;  // by an option or a note
    bool is_attached;       // the program was running before the recorder came
    bool has_exited;
    uint64_t start_up_end_us; // on the axis
};

struct ps_frame_store {
    struct ps_spool records, lines;
    struct ps_map *addresses; // to a struct ps_address_count
    bool has_wait_flags;
    struct ps_logged_thread {
        const struct ps_thread_info *info;
        uint64_t last_ip, last_hash; // the latter is 0 once the stack table has started again
        uint32_t last_stack;
    } * threads; // by index
    size_t thread_count, thread_capacity;
    struct ps_logged_capture *captures;
    size_t capture_count, capture_capacity;
    double longest_ordinary_us; // the threshold, unless that is so low that ordinary frames pass it

    // While reading.
    struct ps_time_filter time_filter;
    struct ps_logged_capture capture;
    struct ps_tick_tracker *ticks;
    struct ps_stack_table *stacks;
    struct ps_buffer endings; // by stack id: how the stack ends, in one byte
    struct ps_buffer tick, stack;
    uint64_t stacks_stored;
    uint64_t *last_stored; // by label: the latest of those that had it, from 1
    size_t label_count, label_capacity;
    struct ps_video_frame selected; // the frame that the last `#slow` note began, unless PS_FRAME_NONE
};

// log.c: ends the present capture.
void ps_frame_log_end_capture(struct ps_frame_log *log);

// selection.c: takes every note, and ends the frame that a `#slow` note began.
bool ps_selection_note(struct ps_frame_log *log, const struct ps_note *note, struct ps_error *error);
void ps_selection_end_frame(struct ps_frame_log *log);

// replay.c

// Reads the next of all frames. With a boundary whose work is judged, that is only the work.
bool ps_frame_log_next(struct ps_frame_log *log, struct ps_video_frame *frame);

bool ps_frame_log_check(const struct ps_frame_log *log, struct ps_error *error);

// sums.c

// The samples that threads had with one stack and one activity, and the time that they stand for.
struct ps_stack_sum {
    struct ps_short_stack stack;
    enum ps_activity activity;
    bool is_slow;
    uint64_t samples;
    double us;
};

// Sums the samples of the ordinary frames and of the slow ones. One stack may be visited many times.
bool ps_frame_log_sum(struct ps_frame_log *log,
                      bool (*visit)(void *context, const struct ps_stack_sum *sum, struct ps_error *error),
                      void *context, struct ps_error *error);

// The steps of finish.c, in subject.c, review.c and stalls.c.

// Sets the subject of each capture.
bool ps_frame_log_find_subjects(struct ps_frame_log *log, struct ps_error *error);

// Holds each of `slow_frames` against the ordinary ones. It may move, shrink or go. Says whether any did.
bool ps_frame_log_review(struct ps_frame_log *log, bool *has_changed, struct ps_error *error);

// Fills `slow_frames` with the stalls of the subject's loop.
bool ps_frame_log_find_stalls(struct ps_frame_log *log, struct ps_error *error);

#endif
