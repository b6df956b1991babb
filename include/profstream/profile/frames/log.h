// The frame log: the one model of a stream's video frames, of which are slow, and of the thread that they
// are about, which is called the subject. ps-why, ps-frames and ps-tick --slow only print it.
//
// All of that depends on the whole input, so the samples wait in a temporary file, and memory grows with the
// functions alone. lib/profile/frames/finish.c lists the steps that follow. replay.h reads the samples again.
#ifndef PROFSTREAM_PROFILE_FRAMES_LOG_H
#define PROFSTREAM_PROFILE_FRAMES_LOG_H

#include "profstream/profile/frames/boundary.h"
#include "profstream/profile/frames/call_tree.h"
#include "profstream/profile/frames/outside.h"
#include "profstream/profile/frames/time_range.h"
#include "profstream/profile/overview/tick_tracker.h"

struct ps_frame_log_options {
    struct ps_subject_choice subject; // by default the game's own loop
    const char
        *boundary; // a FUNCTION, as in query.h, or NULL for the stream's frames; borrowed until the end
    struct ps_time_range range; // all else is as if it had not been recorded
    bool has_threshold;
    double threshold_ms;
    bool finds_stalls; // in a stream with no frames, the stalls of the subject's loop stand for slow frames
    bool keeps_lines;  // for ps_frame_log_select; the samples must still have theirs
};

enum { PS_P50, PS_P90, PS_P95, PS_P99, PS_P100, PS_PERCENTILES };

struct ps_frame_group {
    uint64_t frames;
};

struct ps_frame_log {
    struct ps_frame_log_options options;
    struct ps_overview *overview;
    struct ps_label_table *labels;
    struct ps_frame_times timing;
    struct ps_boundary boundary;
    struct ps_outside_notes *outside;
    char *call;           // the function whose calls were counted, by the last `#frames` note; or NULL
    bool is_from_display; // that note says that the display gave the frames
    bool is_selection;    // of slow frames, whose notes say what the ordinary ones were like
    bool has_dropped;     // the recorder dropped ticks

    // Once finished.
    const struct ps_thread_info *subject; // in the last capture that has one; or NULL
    uint64_t ticks_without_subject;
    bool has_frames;     // and a way to judge them
    double ordinary_us;  // the time of an ordinary frame, or 0 without frames
    double threshold_us; // a frame is slow above this; infinite if there is no way to choose
    uint64_t percentiles_us[PS_PERCENTILES];
    uint64_t drawn_frames, drawn_us; // for the frame rate: the whole frames, less start-up, exit and pauses

    // Long frames that are no stutter. In idle ones the loop turned, and had nothing to show.
    uint64_t start_up_us, exit_us, idle_us;

    struct ps_frame_group ordinary;
    struct ps_frame_group slow;
    struct ps_call_tree tree;    // without frames, all samples outside the stalls are ordinary
    struct ps_spool slow_frames; // each a struct ps_video_frame, in order, with the ticks that made it slow

    struct ps_frame_store *store;
};

struct ps_frame_log *ps_frame_log_create(const struct ps_frame_log_options *options);
void ps_frame_log_destroy(struct ps_frame_log *log);

// Takes resolved samples, in tick order.
struct ps_sink ps_frame_log_sink(struct ps_frame_log *log);

// While the input lasts: returns the threshold for a slow frame, by the frames so far.
double ps_frame_log_threshold_so_far(const struct ps_frame_log *log);

// Ends the input, gives the warnings, judges the frames and counts the samples.
bool ps_frame_log_finish(struct ps_frame_log *log, struct ps_error *error);

// After that: fails, and says how to get frames, if there are samples but no frames.
bool ps_frame_log_need_frames(const struct ps_frame_log *log, struct ps_error *error);

// The start of a program that the recorder ran: the time until its first frame, the time until the last of
// the long frames that follow it, and the index of the tick after that. All are 0 if there was none, or it
// was not seen.
struct ps_start_up {
    uint64_t first_frame_us, us, end;
};

struct ps_start_up ps_frame_log_start_up(struct ps_frame_log *log);

// Returns the thread that a struct ps_short_stack names, or NULL for a subject that was never seen.
const struct ps_thread_info *ps_frame_log_thread(const struct ps_frame_log *log, uint32_t thread);

// Returns how coarse the frames of a boundary function are, for the caller to free.
char *ps_frame_log_describe_boundary(const struct ps_frame_log *log);

// Passes on the notes, and all samples of the slow frames. Its own notes let the next tool see the same
// subject, the same slow frames and the same ordinary ones. Each capture ends with a `#span`.
bool ps_frame_log_select(struct ps_frame_log *log, struct ps_output *output, struct ps_error *error);

#endif
