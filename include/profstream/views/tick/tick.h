// What the other threads did at the same tick: the `outside`, `pair` and `slow` views, and selecting a
// pair's ticks.
#ifndef PROFSTREAM_VIEWS_TICK_TICK_H
#define PROFSTREAM_VIEWS_TICK_TICK_H

#include "profstream/profile/frames/log.h"

struct ps_tick_options {
    struct ps_table_style style;
    struct ps_subject_choice subject;
    const char *const *pairs; // each a FUNCTION, as in query.h; borrowed until the end
    size_t pair_count;
};

struct ps_tick;

struct ps_tick *ps_tick_create(const struct ps_tick_options *options);
void ps_tick_destroy(struct ps_tick *tick);

// Takes resolved samples, in tick order. A pair that is on no stack has 0 ticks if a `#function` note made
// it known, and is not found otherwise.
struct ps_sink ps_tick_sink(struct ps_tick *tick);

// Ends the input, and writes the views. A pair that is not found or ambiguous fails, after the rest is
// written.
bool ps_tick_write(struct ps_tick *tick, struct ps_output *output, struct ps_error *error);

// Finishes `log`, and writes the slow view. Fails if there are samples but no frames.
bool ps_tick_write_slow(struct ps_frame_log *log, const struct ps_table_style *style,
                        struct ps_output *output, struct ps_error *error);

// Passes on the notes, and the whole ticks in which the subject thread has any of the pairs on its stack.
// Each capture ends with a `#span` of those ticks, their time, and the frames that they touch.
struct ps_tick_selection;

struct ps_tick_selection *ps_tick_selection_create(const struct ps_tick_options *options,
                                                   struct ps_output *output);
void ps_tick_selection_destroy(struct ps_tick_selection *selection);

// Takes the samples of a stream reader, which still have their lines.
struct ps_sink ps_tick_selection_sink(struct ps_tick_selection *selection);

// Ends the input. Fails as ps_tick_write does.
bool ps_tick_selection_finish(struct ps_tick_selection *selection, struct ps_error *error);

#endif
