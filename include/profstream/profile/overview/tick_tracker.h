// Following a stream tick by tick, for the tools that compare a subject thread with the others.
#ifndef PROFSTREAM_PROFILE_TICK_TRACKER_H
#define PROFSTREAM_PROFILE_TICK_TRACKER_H

#include "profstream/profile/overview/overview.h"

// Zeroed, it is the main thread.
struct ps_subject_choice {
    bool is_chosen;
    uint32_t tid;
};

// A tick ends at another tick, at a new capture, at a thread's second sample, and at the end of the input.
struct ps_tick_visitor {
    void *context;
    void (*sample)(void *context, const struct ps_sample *sample, const struct ps_thread_info *thread,
                   bool is_subject);
    void (*end_tick)(void *context);
};

struct ps_tick_tracker;

// Feeds `overview`, which must outlive it.
struct ps_tick_tracker *ps_tick_tracker_create(struct ps_overview *overview, struct ps_subject_choice subject,
                                               struct ps_tick_visitor visitor);
void ps_tick_tracker_destroy(struct ps_tick_tracker *ticks);

bool ps_tick_tracker_note(struct ps_tick_tracker *ticks, const struct ps_note *note, struct ps_error *error);
bool ps_tick_tracker_sample(struct ps_tick_tracker *ticks, const struct ps_sample *sample,
                            struct ps_error *error);

// Ends the present tick, if there is one.
void ps_tick_tracker_end(struct ps_tick_tracker *ticks);

// Returns the choice that was given or else, in a selection of slow frames, the thread that those are about.
struct ps_subject_choice ps_tick_tracker_subject(const struct ps_tick_tracker *ticks);

uint64_t ps_tick_tracker_subject_samples(const struct ps_tick_tracker *ticks);

// Says whether the thread is the subject, and in no capture one of the others.
bool ps_tick_tracker_is_subject(const struct ps_tick_tracker *ticks, const struct ps_thread_info *thread);

// After ps_overview_finish: warns of ticks out of order, and of threads that a filter took away. Fails if a
// chosen subject has none of the samples.
bool ps_tick_tracker_check(const struct ps_tick_tracker *ticks, struct ps_error *error);

#endif
