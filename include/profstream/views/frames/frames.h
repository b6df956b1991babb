// Frame times and hitches: which frames were slow, and where their time went.
//
// What is slow depends on the whole input, so the samples wait in a temporary file. Memory grows with the
// functions and the slow frames alone.
#ifndef PROFSTREAM_VIEWS_FRAMES_FRAMES_H
#define PROFSTREAM_VIEWS_FRAMES_FRAMES_H

#include "profstream/profile/tick_tracker.h"

struct ps_frames_options {
    struct ps_table_style style;
    struct ps_subject_choice subject;
    const char *boundary; // a FUNCTION, as in query.h, or NULL for the frame field; borrowed until the end
    bool has_threshold;
    double threshold_ms;
    bool selects, draws; // ps_frames_select and ps_frames_draw will be called
};

struct ps_frames;

struct ps_frames *ps_frames_create(const struct ps_frames_options *options);
void ps_frames_destroy(struct ps_frames *frames);

// Takes resolved samples, in tick order. To be selected, they must still have their lines.
struct ps_sink ps_frames_sink(struct ps_frames *frames);

// Ends the input, gives the warnings, and judges the frames. Fails if there are samples but no frames. The
// calls below need this first.
bool ps_frames_finish(struct ps_frames *frames, struct ps_error *error);

// Writes the percentiles, the slow frames, and the functions that cost more in them.
bool ps_frames_write(struct ps_frames *frames, struct ps_output *output, struct ps_error *error);

// Passes on the notes, and all samples of the slow frames. Each capture ends with a `#span` of those frames.
bool ps_frames_select(struct ps_frames *frames, struct ps_output *output, struct ps_error *error);

// Draws the frame times over a lane for each thread, as SVG whose size does not grow with the capture.
bool ps_frames_draw(struct ps_frames *frames, struct ps_output *output, struct ps_error *error);

#endif
