// Counting a program's video frames by its present calls, with hardware breakpoints.
#ifndef PROFSTREAM_RECORD_FRAMES_CALLS_H
#define PROFSTREAM_RECORD_FRAMES_CALLS_H

#include "../linux/process/space.h"
#include "frame_queue.h"

struct ps_calls_options {
    const struct ps_frame_call *wanted; // outlives the counting
    pid_t pid;
    uint64_t entry; // of the exe, as loaded
    bool only_graphics_threads;
    void (*warn)(const char *message);
};

// What came of the counting.
struct ps_calls_outcome {
    bool was_found;   // a function to count
    int refusal;      // the errno of a thread that could not have a breakpoint, or 0
    bool was_harmful; // the counting was given up, since it slowed the program
    uint64_t cost_us; // to the program; an estimate
};

struct ps_calls;

// It begins disarmed.
struct ps_calls *ps_calls_start(const struct ps_calls_options *options, struct ps_error *error);

// Adds the last frames to `queue`, and frees `calls`.
struct ps_calls_outcome ps_calls_stop(struct ps_calls *calls, struct ps_frame_queue *queue);

// None of the rest waits.

void ps_calls_set_modules(struct ps_calls *calls, const struct ps_space *space);

// While it is disarmed, no file is read and the program has no breakpoints.
void ps_calls_arm(struct ps_calls *calls, bool is_armed);

// Adds the frames since the last call to `queue`, or leaves them for the next.
void ps_calls_read(struct ps_calls *calls, struct ps_frame_queue *queue);

// Says whether the counting has been given up, since it slowed the program.
bool ps_calls_are_harmful(const struct ps_calls *calls);

#endif
