// What ps_frames keeps of its input, for the code that judges, prints, selects and draws the frames.
#ifndef PROFSTREAM_VIEWS_FRAMES_MODEL_H
#define PROFSTREAM_VIEWS_FRAMES_MODEL_H

#include "profstream/profile/frame_times.h"

#include "profstream/profile/query.h"
#include "profstream/profile/stack_spool.h"
#include "profstream/profile/stack_table.h"
#include "profstream/profile/trimmer.h"
#include "profstream/views/frames/frames.h"

// The kinds of spooled record, besides PS_SPOOLED_STACK.
enum {
    PS_KEPT_SUBJECT,     // a sample of the subject thread, as a stack id
    PS_KEPT_SIGHT,       // for drawing: a struct ps_sight
    PS_KEPT_LINE,        // for selecting: a sample's line
    PS_KEPT_NOTE,        // for selecting: a note's line
    PS_KEPT_END_CAPTURE, // for selecting
};

struct ps_sight {
    uint64_t time_us;
    uint32_t function; // the innermost
    uint16_t thread;   // its index, which is below PS_MAX_THREADS
    uint16_t outside;
};

struct ps_slow_frame {
    uint64_t number, start_us, us, axis_us, samples;
    uint32_t capture;
    uint32_t function; // to blame, or PS_NO_ID without samples
    float percent;     // of the samples have it on their stack
    bool is_partial;
};

// Microseconds of the subject thread. `self` is as the innermost function, with its calls out of the program.
struct ps_frame_cost {
    double self, inclusive;
};

// Frames of one sort, and what each function cost in all of them, by label.
struct ps_frame_group {
    uint64_t count, us;
    struct ps_frame_cost *costs;
};

enum { PS_P50, PS_P90, PS_P95, PS_P99, PS_P100, PS_PERCENTILES };

// Runs of ticks on one side of the boundary, by how many ticks they lasted.
struct ps_runs {
    uint64_t count, of_one, of_two;
    uint64_t present; // the ticks of the one that has not ended
};

static inline bool ps_runs_are_brief(const struct ps_runs *runs)
{
    return runs->of_one > runs->count / 2;
}

#define PS_USUAL_FRAME_US (1e6 / 60)

struct ps_frames {
    struct ps_frames_options options;
    struct ps_overview *overview;
    struct ps_tick_tracker *ticks;
    struct ps_label_table *labels;
    struct ps_frame_times timing;
    struct ps_spool kept;

    // While reading.
    struct ps_stack_table *stacks;
    struct ps_trimmer *trimmer;
    struct ps_stack_writer stack_writer;
    bool has_dropped;
    struct ps_boundary {
        struct ps_query *query; // NULL when the frame field is used
        uint64_t frame, ticks;
        struct ps_runs calls, work; // in the function, and between its calls
    } boundary;

    // Once finished.
    uint64_t percentiles_us[PS_PERCENTILES];
    double threshold_us; // infinite if there is no way to choose one
    struct ps_frame_group ordinary, slow;
    struct ps_spool slowest; // each a struct ps_slow_frame, slowest first; as many as are shown or drawn
    struct ps_slow_frame worst;
    uint64_t slow_partial;
};

static inline bool ps_frames_is_slow(const struct ps_frames *frames, const struct ps_video_frame *frame)
{
    return ps_frame_is_slow(&frames->timing, frame);
}

// Where the work between calls is often unseen, one stay in the boundary function may be many frames.
static inline bool ps_frames_judges_work(const struct ps_frames *frames)
{
    return ps_runs_are_brief(&frames->boundary.work);
}

struct ps_frames_visitor {
    void *context;
    void (*record)(void *context, const struct ps_video_frame *frame, const struct ps_spooled *record);
    void (*end_frame)(void *context, const struct ps_video_frame *frame);
};

// Goes through the frames in order, each after its records. When only work is judged, a frame ends at its
// call of the boundary function, and the stay there is no frame.
bool ps_frames_replay(struct ps_frames *frames, struct ps_frames_visitor visitor, struct ps_error *error);

// How many slow frames the table lists at most.
static inline uint64_t ps_frames_top(const struct ps_frames *frames)
{
    enum { USUAL_FRAMES = 25 };
    return ps_table_top(&frames->options.style, USUAL_FRAMES);
}

// Fills `ordinary`, `slow`, `slowest` and `worst`.
bool ps_frames_blame(struct ps_frames *frames, struct ps_error *error);

// Sets the tick's frame from the subject thread's stack.
void ps_boundary_update(struct ps_boundary *boundary, struct ps_text stack, struct ps_frame_tick *tick);

// Returns how coarse the frames of a boundary function are, for the caller to free.
char *ps_frames_describe_boundary(const struct ps_frames *frames);

#endif
