// Counting a program's video frames by its present calls, with hardware breakpoints.
#ifndef PROFSTREAM_RECORD_FRAMES_CALLS_H
#define PROFSTREAM_RECORD_FRAMES_CALLS_H

#include "../linux/process/space.h"
#include "frame_queue.h"

struct ps_call_counter_options {
    const struct ps_frame_call *wanted; // outlives the counting
    pid_t pid;
    uint64_t entry; // of the exe, as loaded
    bool only_graphics_threads;
    void (*warn)(const char *message);
};

// What came of the counting.
struct ps_call_counter_outcome {
    bool was_found;   // a function to count
    int refusal;      // the errno of a thread that could not have a breakpoint, or 0
    bool was_harmful; // the counting was given up, since it slowed the program
    uint64_t cost_us; // to the program; an estimate
};

struct ps_call_counter;

// It begins disarmed.
struct ps_call_counter *ps_call_counter_start(const struct ps_call_counter_options *options,
                                              struct ps_error *error);

// Adds the last frames to `queue`, and frees `calls`.
struct ps_call_counter_outcome ps_call_counter_stop(struct ps_call_counter *calls,
                                                    struct ps_frame_queue *queue);

// None of the rest waits.

void ps_call_counter_set_modules(struct ps_call_counter *calls, const struct ps_space *space);

// While it is disarmed, no file is read and the program has no breakpoints.
void ps_call_counter_arm(struct ps_call_counter *calls, bool is_armed);

// Adds the frames since the last call to `queue`, or leaves them for the next.
void ps_call_counter_read(struct ps_call_counter *calls, struct ps_frame_queue *queue);

// Says whether the counting has been given up, since it slowed the program.
bool ps_call_counter_is_harmful(const struct ps_call_counter *calls);

#endif
