// Holding one set of ticks against another, to see where the first spends its extra time.
#ifndef PROFSTREAM_VIEWS_WHY_CONTRAST_H
#define PROFSTREAM_VIEWS_WHY_CONTRAST_H

#include "trend.h"

// In a contrast's tree, this stands for all threads but the subject. Only their work is counted.
#define PS_OTHER_THREADS PS_CULPRIT_THREAD

// Zeroed, it is empty. Free its tree.
struct ps_contrast {
    struct ps_call_tree tree; // the ticks in question are PS_SLOW
    uint64_t ticks[PS_FRAME_SORTS];
};

// Reads the next of at most a few thousand ticks of a stretch, which are picked at random.
bool ps_contrast_next(struct ps_replay *replay, const struct ps_tick_range *stretch);

void ps_contrast_add(struct ps_contrast *contrast, const struct ps_why *why, const struct ps_replay *replay,
                     enum ps_frame_sort sort);

// Says whether a sample runs, is ready to, or is held up by input or output.
bool ps_why_is_working(const struct ps_why *why, const struct ps_logged_sample *sample);

// Adds the place that makes the slow frames `ratio` times as long as the others, if one stands out. If that
// is a wait, it also adds the work of other threads that stands out.
void ps_contrast_find_growth(const struct ps_contrast *contrast, const struct ps_why *why, double ratio,
                             struct ps_trend *trend);

// Adds the places that take most of the slow ticks' time, beyond their share of the others. In a start-up,
// all of the subject's time counts, with its waits.
void ps_contrast_find_parts(const struct ps_contrast *contrast, const struct ps_why *why, bool is_start_up,
                            struct ps_trend *trend);

#endif
