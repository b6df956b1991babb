// Following the subject thread, and looking for the --pair functions.
#include "subject_thread.h"

struct ps_subject_thread ps_subject_thread_start(const struct ps_tick_options *options,
                                                 struct ps_tick_visitor visitor)
{
    struct ps_subject_thread subject_thread = {.overview = ps_overview_create()};
    subject_thread.ticks = ps_tick_tracker_create(subject_thread.overview, options->subject, visitor);
    subject_thread.pairs = ps_query_set_start(options->pairs, options->pair_count, subject_thread.overview);
    return subject_thread;
}

void ps_subject_thread_free(struct ps_subject_thread *subject_thread)
{
    ps_query_set_free(&subject_thread->pairs);
    ps_tick_tracker_destroy(subject_thread->ticks);
    ps_overview_destroy(subject_thread->overview);
}

bool ps_subject_thread_note(const struct ps_subject_thread *subject_thread, const struct ps_note *note,
                            struct ps_error *error)
{
    if (!ps_tick_tracker_note(subject_thread->ticks, note, error))
        return false;
    ps_query_set_note(&subject_thread->pairs, note);
    return true;
}

void ps_subject_thread_glance(const struct ps_subject_thread *subject_thread, struct ps_text stack)
{
    for (size_t i = 0; i < subject_thread->pairs.count; i++)
        ps_query_peek(subject_thread->pairs.queries[i], stack);
}

bool ps_subject_thread_check(const struct ps_subject_thread *subject_thread, struct ps_error *error)
{
    const bool ok = ps_tick_tracker_check(subject_thread->ticks, error);
    return ps_overview_sample_count(subject_thread->overview) > 0
               ? ps_query_set_check(&subject_thread->pairs, ok, error)
               : ok;
}
