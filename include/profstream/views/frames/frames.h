// Printing and drawing a frame log: the frame times, the slow frames, and where their time went.
#ifndef PROFSTREAM_VIEWS_FRAMES_FRAMES_H
#define PROFSTREAM_VIEWS_FRAMES_FRAMES_H

#include "profstream/profile/frames/log.h"

// Finishes `log`, and warns of what is missing from its frames. Fails if there are samples but no frames. The
// calls below need this first.
bool ps_frames_finish(struct ps_frame_log *log, const struct ps_table_style *style, struct ps_error *error);

// Writes the percentiles, the slow frames, and the functions that cost more in them.
bool ps_frames_write(struct ps_frame_log *log, const struct ps_table_style *style, struct ps_output *output,
                     struct ps_error *error);

// Draws the frame times over a lane for each thread, as SVG whose size does not grow with the capture.
bool ps_frames_draw(struct ps_frame_log *log, struct ps_output *output, struct ps_error *error);

#endif
