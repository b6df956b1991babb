// What the same-tick views and the selection share: the threads, their ticks, and the pairs that are sought.
#ifndef PROFSTREAM_VIEWS_TICK_SUBJECT_THREAD_H
#define PROFSTREAM_VIEWS_TICK_SUBJECT_THREAD_H

#include "profstream/profile/functions/query_set.h"
#include "profstream/views/tick/tick.h"

struct ps_subject_thread {
    struct ps_overview *overview;
    struct ps_tick_tracker *ticks;
    struct ps_query_set pairs;
};

struct ps_subject_thread ps_subject_thread_start(const struct ps_tick_options *options,
                                                 struct ps_tick_visitor visitor);
void ps_subject_thread_free(struct ps_subject_thread *subject_thread);
bool ps_subject_thread_note(const struct ps_subject_thread *subject_thread, const struct ps_note *note,
                            struct ps_error *error);

// Shows the pairs a stack of a thread other than the subject.
void ps_subject_thread_glance(const struct ps_subject_thread *subject_thread, struct ps_text stack);

// After ps_overview_finish: gives the warnings, and fails if the subject or a pair was not found.
bool ps_subject_thread_check(const struct ps_subject_thread *subject_thread, struct ps_error *error);

#endif
