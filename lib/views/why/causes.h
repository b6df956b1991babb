// Gathering the parts of the slow frames into causes.
#ifndef PROFSTREAM_VIEWS_WHY_CAUSES_H
#define PROFSTREAM_VIEWS_WHY_CAUSES_H

#include "model.h"

// Fills the totals, and the causes that have enough evidence.
bool ps_why_find_causes(struct ps_why *why, struct ps_error *error);

void ps_why_free_causes(struct ps_why *why);

// The time that one slow frame lost to one cause.
struct ps_blame {
    struct ps_video_frame frame;
    double lost_us;
    size_t cause; // its index in `causes`
};

// After ps_spool_rewind(&why->blames), reads them in the order of the frames. A frame may have several, also
// with the same cause, or none.
bool ps_why_next_blame(struct ps_why *why, struct ps_blame *blame);

#endif
