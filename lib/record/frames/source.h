// Where a program's video frames come from: the X server, or the calls of a present function.
//
// All these calls come from the sampling thread, and none waits for the X server.
#ifndef PROFSTREAM_RECORD_FRAMES_SOURCE_H
#define PROFSTREAM_RECORD_FRAMES_SOURCE_H

#include "../linux/process/space.h"
#include "display.h"

struct ps_frame_source;

// Fails only if the user named a function and the kernel forbids counting its calls. `wanted` outlives it.
struct ps_frame_source *ps_frame_source_open(const struct ps_frame_call *wanted, struct ps_error *error);

// Comes after ps_frame_source_end. Sets the summary's `frame_report` and `breakpoint_us`.
void ps_frame_source_close(struct ps_frame_source *source, struct ps_record_summary *summary);

// As ps_display_showing, for any process. With `--frame-call none` no display is watched.
struct ps_showing ps_frame_source_showing(struct ps_frame_source *source, pid_t pid);

struct ps_presenter {
    pid_t pid;
    uint64_t entry; // of the exe, as loaded
    bool is_wine;

    // Returns the stream's id for the thread with this Unix id, or 0 if that is not yet known.
    uint32_t (*stream_tid)(const void *context, pid_t tid);
    const void *context;
};

// Starts counting in the program whose capture has just begun. The recording and the presenter's context last
// until ps_frame_source_end.
void ps_frame_source_begin(struct ps_frame_source *source, const struct ps_presenter *presenter,
                           struct ps_recording *recording);

// Comes after ps_frame_source_begin, and again whenever the modules may have changed. It keeps no pointer.
void ps_frame_source_set_modules(struct ps_frame_source *source, const struct ps_space *space);

// Gives the recording the frames before the present tick. It comes before the tick's samples.
void ps_frame_source_emit(struct ps_frame_source *source);

// Stops counting, if it had begun, and gives the recording the last frames. `source` may be NULL.
void ps_frame_source_end(struct ps_frame_source *source);

#endif
