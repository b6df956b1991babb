// Cutting a run of ticks into video frames, and the distribution of their times.
//
// A frame lasts from the first tick that shows its number to the first tick that shows a later one. If ticks
// 10 ms apart show 7, 8, 8, 9, then frame 8 took 20 ms. Frames 7 and 9 are partial, since one end of each was
// not seen. If the number jumps, the frames that were never seen share that step equally.
#ifndef PROFSTREAM_PROFILE_FRAME_TIMES_H
#define PROFSTREAM_PROFILE_FRAME_TIMES_H

#include "profstream/base/map.h"
#include "profstream/base/spool.h"

struct ps_video_frame {
    uint64_t number;
    uint64_t start_us, us;
    uint64_t axis_us; // the start, with all captures laid end to end from 0
    uint64_t ticks;   // those that are missing too
    uint64_t samples; // of the subject thread
    uint64_t end;     // how many of the caller's records come before the next frame
    struct ps_frame_part {
        uint64_t ticks, us, end;
    } work;        // what came before the call
    bool has_call; // of the boundary function
    enum {
        PS_FRAME_NONE,    // the stream does not say what frame this is
        PS_FRAME_PARTIAL, // its start or its end was not seen, so it took at least this long
        PS_FRAME_WHOLE,
    } kind;
    uint32_t capture; // from 1
};

struct ps_frame_tick {
    uint64_t tick, time_us;
    uint64_t frame; // or PS_NO_FRAME
    uint64_t first_record;
    bool has_subject, is_in_boundary;
};

// Zeroed, it is ready.
struct ps_frame_times {
    bool counts_boundaries;   // the frame numbers come from the subject's samples, so a gap may hide a frame
    struct ps_spool frames;   // each a struct ps_video_frame
    struct ps_map *histogram; // of whole frames: from microseconds to a count

    uint64_t whole, whole_us; // with those unseen
    uint64_t unseen;          // began and ended between two ticks
    uint64_t partial;
    uint64_t missing_ticks, ticks_without_subject;
    uint32_t captures, frameless_captures;
    double period_us; // of the capture with the longest
    uint64_t axis_us;

    // The present capture.
    bool is_open, has_advanced;
    struct ps_video_frame frame;
    struct ps_frame_tick last;
    uint64_t steps, steps_us; // between neighbouring ticks
};

void ps_frame_times_free(struct ps_frame_times *timing);
void ps_frame_times_tick(struct ps_frame_times *timing, const struct ps_frame_tick *tick);
void ps_frame_times_end_capture(struct ps_frame_times *timing, uint64_t record_count);

// Sets each of `us` to the nearest-rank percentile of the whole frames' times, or 0 if there is none. The
// `percents` ascend.
void ps_frame_times_percentiles(const struct ps_frame_times *timing, const double *percents, uint64_t *us,
                                size_t count);

#endif
