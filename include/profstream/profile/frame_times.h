// Cutting a run of ticks into video frames, and the distribution of their times.
//
// A frame lasts from the first tick that shows its number to the first tick that shows a later one. If ticks
// 10 ms apart show 7, 8, 8, 9, then frame 8 took 20 ms. Frames 7 and 9 are partial, since one end of each was
// not seen. If the number jumps, the frames that were never seen share that step equally.
//
// `#frame` notes make the times exact. With `#frame number=8 us=3000` and `#frame number=9 us=27500`, frame 8
// took 24.5 ms, whichever ticks show it, and is a frame like any other even if none does.
#ifndef PROFSTREAM_PROFILE_FRAME_TIMES_H
#define PROFSTREAM_PROFILE_FRAME_TIMES_H

#include "profstream/base/map.h"
#include "profstream/base/spool.h"
#include "profstream/stream/note.h"
#include "profstream/stream/sample.h"

struct ps_video_frame {
    uint64_t number;
    uint64_t start_us, us;
    uint64_t axis_us; // the start, with all captures laid end to end from 0
    uint64_t ticks;   // those that are missing too; 0 if only notes tell of the frame
    uint64_t samples; // of the subject thread
    uint64_t end;     // how many of the caller's records come before the next frame
    struct ps_frame_part {
        uint64_t ticks, us, end;
    } work;        // what came before the call
    bool has_call; // of the boundary function
    bool is_exact; // a note gave its start and, if it is whole, its end
    bool is_exit;  // the program ended in it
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
    uint64_t exact;           // of the whole ones
    uint64_t partial;
    uint64_t missing_ticks, ticks_without_subject;
    uint32_t captures, frameless_captures;
    double period_us; // of the capture with the longest
    uint64_t axis_us;
    char *call;        // the function whose calls were counted, by the last `#frames` note; or NULL
    uint32_t call_tid; // the thread that called it

    // Set by ps_frame_times_judge.
    double threshold_us;
    uint64_t *settled;             // by capture: how many of `frames` come before the end of its start-up
    uint64_t start_up_us, exit_us; // of the long frames that were left out for these reasons

    // The present capture.
    bool is_open, has_advanced, has_exited;
    uint64_t main_tid;
    struct ps_video_frame frame;
    bool is_in_tick;
    struct ps_frame_tick tick, last; // the one being read, and the one before
    uint64_t steps, steps_us;        // between neighbouring ticks
    struct ps_frame_start {
        uint64_t number, us;
    } * starts; // from the notes; those from `next_start` on wait for a tick to reach them
    size_t next_start, start_count, start_capacity;
};

void ps_frame_times_free(struct ps_frame_times *timing);

// Takes any note. One may come before the previous tick is told of, but a capture must be ended before the
// notes of the next.
void ps_frame_times_note(struct ps_frame_times *timing, const struct ps_note *note);

// Takes a sample of the present tick, whose time is the subject's if it has one. `record_count` says how many
// records the caller has spooled before this sample's.
static inline void ps_frame_times_sample(struct ps_frame_times *timing, const struct ps_sample *sample,
                                         bool is_subject, uint64_t record_count)
{
    if (!timing->is_in_tick)
        timing->tick = (struct ps_frame_tick){sample->tick, sample->time_us, sample->frame,
                                              .first_record = record_count};
    timing->is_in_tick = true;
    if (is_subject) {
        timing->tick.has_subject = true;
        timing->tick.time_us = sample->time_us;
    }
}

void ps_frame_times_end_tick(struct ps_frame_times *timing);
void ps_frame_times_end_capture(struct ps_frame_times *timing, uint64_t record_count);

static inline bool ps_frame_times_are_exact(const struct ps_frame_times *timing)
{
    return timing->exact > 0 && timing->exact == timing->whole;
}

// Sets each of `us` to the nearest-rank percentile of the whole frames' times, or 0 if there is none. The
// `percents` ascend.
void ps_frame_times_percentiles(const struct ps_frame_times *timing, const double *percents, uint64_t *us,
                                size_t count);

// Returns the mean time of the whole frames that took at most `most_us`, or 0 if there is none.
double ps_frame_times_mean_us(const struct ps_frame_times *timing, double most_us);

// Returns the time above which a frame is slow, if an ordinary one takes `usual_us`. That is twice as long,
// since a whole frame has then been lost. But the extra time must last for two ticks, or nothing could be
// blamed for it.
double ps_frame_times_slow_us(const struct ps_frame_times *timing, double usual_us);

// After the last capture: sets the time above which a frame is slow, and takes the long frames of the
// program's start-up and exit out of the percentiles.
void ps_frame_times_judge(struct ps_frame_times *timing, double threshold_us);

// Reads the next of `frames`, which the caller has rewound. The long frames of start-up and exit come as
// PS_FRAME_NONE.
bool ps_frame_times_next(struct ps_frame_times *timing, struct ps_video_frame *frame);

static inline bool ps_frame_is_slow(const struct ps_frame_times *timing, const struct ps_video_frame *frame)
{
    return frame->kind != PS_FRAME_NONE && (double)frame->us > timing->threshold_us;
}

#endif
