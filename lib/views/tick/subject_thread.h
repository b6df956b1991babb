// What the same-tick views and the selection share: the threads, their ticks, and the pairs that are sought.
#ifndef PROFSTREAM_VIEWS_TICK_SUBJECT_THREAD_H
#define PROFSTREAM_VIEWS_TICK_SUBJECT_THREAD_H

#include "profstream/profile/query_set.h"
#include "profstream/views/tick/tick.h"

struct ps_watch {
    struct ps_overview *overview;
    struct ps_ticks *ticks;
    struct ps_wanted pairs;
};

struct ps_watch ps_watch_start(const struct ps_tick_options *options, struct ps_ticks_visitor visitor);
void ps_watch_free(struct ps_watch *watch);
bool ps_watch_note(const struct ps_watch *watch, const struct ps_note *note, struct ps_error *error);

// Shows the pairs a stack of a thread other than the subject.
void ps_watch_glance(const struct ps_watch *watch, struct ps_text stack);

// After ps_overview_finish: gives the warnings, and fails if the subject or a pair was not found.
bool ps_watch_check(const struct ps_watch *watch, struct ps_error *error);

#endif
