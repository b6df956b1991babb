// Frames from a boundary function: one starts whenever the subject thread is seen to have left it.
#ifndef PROFSTREAM_PROFILE_FRAMES_BOUNDARY_H
#define PROFSTREAM_PROFILE_FRAMES_BOUNDARY_H

#include "profstream/profile/frames/times.h"
#include "profstream/profile/functions/query.h"

#define PS_USUAL_FRAME_US (1e6 / 60)

// Runs of ticks on one side of the boundary, by how many ticks they lasted.
struct ps_runs {
    uint64_t count, of_one, of_two;
    uint64_t present; // the ticks of the one that has not ended
};

static inline bool ps_runs_are_brief(const struct ps_runs *runs)
{
    return runs->of_one > runs->count / 2;
}

struct ps_boundary {
    struct ps_query *query; // NULL when the stream's own frames are used
    uint64_t frame, ticks;
    struct ps_runs calls, work; // in the function, and between its calls
};

// Sets the tick's frame from the subject thread's stack.
void ps_boundary_update(struct ps_boundary *boundary, struct ps_text stack, struct ps_frame_tick *tick);
void ps_boundary_end_capture(struct ps_boundary *boundary);

// Where the work between calls is often unseen, one stay in the function may be many frames. A frame then
// ends at its call, and the stay is no frame.
static inline bool ps_boundary_judges_work(const struct ps_boundary *boundary)
{
    return ps_runs_are_brief(&boundary->work);
}

// Returns how coarse the frames are, for the caller to free. `median_us` is that of their times.
char *ps_boundary_describe(const struct ps_boundary *boundary, const struct ps_span *span, double period_us,
                           uint64_t median_us);

#endif
