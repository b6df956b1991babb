// Counting a program's video frames by its present calls, for --frame-call.
#ifndef PROFSTREAM_RECORD_FRAMES_FRAME_CALLS_H
#define PROFSTREAM_RECORD_FRAMES_FRAME_CALLS_H

#include "../linux/threads.h"

struct ps_frame_calls;

// Fails only if the user named a function and the kernel forbids counting its calls. `wanted` outlives it.
struct ps_frame_calls *ps_frame_calls_open(const struct ps_frame_call *wanted, struct ps_error *error);

// Comes after ps_frame_calls_end. If the function that the user named gave no frames, says why.
void ps_frame_calls_close(struct ps_frame_calls *calls);

// Starts counting in the program whose capture has just begun. Both arguments last until ps_frame_calls_end.
void ps_frame_calls_begin(struct ps_frame_calls *calls, const struct ps_threads *threads,
                          struct ps_recording *recording);

// Tells the recording of the calls before the present tick. It comes before the tick's samples, and never
// waits.
void ps_frame_calls_tell(struct ps_frame_calls *calls);

// Stops counting, if it had begun, and tells the recording of the last calls.
void ps_frame_calls_end(struct ps_frame_calls *calls);

#endif
