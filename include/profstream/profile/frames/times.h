// Cutting a run of ticks into video frames, and the distribution of their times.
//
// A frame lasts from the first tick that shows its number to the first tick that shows a later one. If ticks
// 10 ms apart show 7, 8, 8, 9, then frame 8 took 20 ms. Frames 7 and 9 are partial, since one end of each was
// not seen. If the number jumps, the frames that were never seen share that step equally.
//
// `#frame` notes make the times exact. With `#frame number=8 us=3000` and `#frame number=9 us=27500`, frame 8
// took 24.5 ms, whichever ticks show it, and is a frame like any other even if none does.
#ifndef PROFSTREAM_PROFILE_FRAMES_TIMES_H
#define PROFSTREAM_PROFILE_FRAMES_TIMES_H

#include "profstream/base/map.h"
#include "profstream/base/spool.h"
#include "profstream/stream/note.h"
#include "profstream/stream/sample.h"

// The ticks of a stream are numbered from 0 as they come, over all captures. That is a tick's index.
struct ps_video_frame {
    uint64_t number;
    uint64_t start_us, us;
    uint64_t axis_us;    // the start, with all captures laid end to end from 0
    uint64_t ticks;      // those that are missing too; 0 if only notes tell of the frame
    uint64_t first, end; // the indexes of its first tick, and of the one after its last
    struct ps_frame_part {
        uint64_t ticks, us, end;
    } work;         // what came before the call
    bool has_call;  // of the boundary function
    bool is_exact;  // a note gave its start and, if it is whole, its end
    bool is_exit;   // the program ended in it
    bool is_hidden; // the display could not have shown a frame for some of its time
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
    uint64_t index;
    bool has_subject, is_in_boundary;
};

// Zeroed, it is ready.
struct ps_frame_times {
    bool counts_boundaries;   // the frame numbers come from the subject's samples, so a gap may hide a frame
    struct ps_spool frames;   // each a struct ps_video_frame
    struct ps_map *histogram; // of whole frames: from microseconds to a count

    uint64_t whole, whole_us; // with those unseen
    uint64_t unseen;          // began and ended between two ticks
    uint64_t exact;           // of the whole ones
    uint64_t partial;
    uint64_t tick_count, missing_ticks;
    uint32_t captures, frameless_captures;
    double period_us; // of the capture with the longest
    uint64_t axis_us;
    uint64_t hidden_us;
    uint64_t longest_us; // of the frames that have ended since a reader last zeroed this

    // The present capture.
    bool is_open, has_advanced, has_exited;
    uint64_t main_tid;
    struct ps_video_frame frame;
    bool is_in_tick;
    struct ps_frame_tick tick, last; // the one being read, and the one before
    uint64_t steps, steps_us;        // between neighbouring ticks
    struct ps_frame_start {
        uint64_t number, us;
        bool was_hidden;
    } * starts; // from the notes; those from `next_start` on wait for a tick to reach them
    size_t next_start, start_count, start_capacity;
};

void ps_frame_times_free(struct ps_frame_times *timing);

// Takes any note. One may come before the previous tick is told of, but a capture must be ended before the
// notes of the next.
void ps_frame_times_note(struct ps_frame_times *timing, const struct ps_note *note);

// Takes a sample of the present tick, whose time is the subject's if it has one.
static inline void ps_frame_times_sample(struct ps_frame_times *timing, const struct ps_sample *sample,
                                         bool is_subject)
{
    if (!timing->is_in_tick)
        timing->tick =
            (struct ps_frame_tick){sample->tick, sample->time_us, sample->frame, .index = timing->tick_count};
    timing->is_in_tick = true;
    if (is_subject) {
        timing->tick.has_subject = true;
        timing->tick.time_us = sample->time_us;
    }
}

void ps_frame_times_end_tick(struct ps_frame_times *timing);
void ps_frame_times_end_capture(struct ps_frame_times *timing);

static inline bool ps_frame_times_are_exact(const struct ps_frame_times *timing)
{
    return timing->exact > 0 && timing->exact == timing->whole;
}

// Sets each of `us` to the nearest-rank percentile of the whole frames' times, or 0 if there is none. The
// `percents` ascend.
void ps_frame_times_percentiles(const struct ps_frame_times *timing, const double *percents, uint64_t *us,
                                size_t count);

// Returns the "1% low" as MangoHud has it: the rate of the fastest among the slowest hundredth of the frames.
// That is 0 unless there are 100 frames, with exact times.
double ps_frame_times_low_rate(const struct ps_frame_times *timing);

// Returns the mean time of the whole frames that took at most `most_us`, or 0 if there is none.
double ps_frame_times_mean_us(const struct ps_frame_times *timing, double most_us);

// Takes a frame out of the percentiles.
void ps_frame_times_leave_out(struct ps_frame_times *timing, const struct ps_video_frame *frame);

#endif
