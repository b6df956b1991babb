// Watching a subject thread for the functions asked for.
#include "subject_thread.h"

struct ps_watch ps_watch_start(const struct ps_tick_options *options, struct ps_ticks_visitor visitor)
{
    struct ps_watch watch = {.overview = ps_overview_create()};
    watch.ticks = ps_ticks_create(watch.overview, options->subject, visitor);
    watch.pairs = ps_wanted_start(options->pairs, options->pair_count);
    return watch;
}

void ps_watch_free(struct ps_watch *watch)
{
    ps_wanted_free(&watch->pairs);
    ps_ticks_destroy(watch->ticks);
    ps_overview_destroy(watch->overview);
}

bool ps_watch_note(const struct ps_watch *watch, const struct ps_note *note, struct ps_error *error)
{
    ps_wanted_note(&watch->pairs, note);
    return ps_ticks_note(watch->ticks, note, error);
}

void ps_watch_glance(const struct ps_watch *watch, struct ps_text stack)
{
    for (size_t i = 0; i < watch->pairs.count; i++)
        ps_query_glance(watch->pairs.queries[i], stack);
}

bool ps_watch_check(const struct ps_watch *watch, struct ps_error *error)
{
    const bool ok = ps_ticks_check(watch->ticks, error);
    return ps_overview_sample_count(watch->overview) > 0 ? ps_wanted_check(&watch->pairs, ok, error) : ok;
}
