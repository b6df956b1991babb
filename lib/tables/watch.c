// Watching a subject thread for the functions asked for.
#include "watch.h"

#include "profstream/alloc.h"

struct ps_watch ps_watch_start(const struct ps_tick_options *options, struct ps_ticks_visitor visitor)
{
    struct ps_watch watch = {.overview = ps_overview_create(), .pair_count = options->pair_count};
    watch.ticks = ps_ticks_create(watch.overview, options->subject, visitor);
    watch.pairs = ps_alloc(watch.pair_count, sizeof(struct ps_query *));
    for (size_t i = 0; i < watch.pair_count; i++)
        watch.pairs[i] = ps_query_create(options->pairs[i]);
    return watch;
}

void ps_watch_free(struct ps_watch *watch)
{
    for (size_t i = 0; i < watch->pair_count; i++)
        ps_query_destroy(watch->pairs[i]);
    free(watch->pairs);
    ps_ticks_destroy(watch->ticks);
    ps_overview_destroy(watch->overview);
}

bool ps_watch_note(const struct ps_watch *watch, const struct ps_note *note, struct ps_error *error)
{
    for (size_t i = 0; i < watch->pair_count; i++)
        ps_query_note(watch->pairs[i], note);
    return ps_ticks_note(watch->ticks, note, error);
}

void ps_watch_glance(const struct ps_watch *watch, struct ps_text stack)
{
    for (size_t i = 0; i < watch->pair_count; i++)
        ps_query_glance(watch->pairs[i], stack);
}

bool ps_watch_check(const struct ps_watch *watch, struct ps_error *error)
{
    bool ok = ps_ticks_check(watch->ticks, error);
    for (size_t i = 0; i < watch->pair_count && ps_overview_sample_count(watch->overview) > 0; i++) {
        if (ps_query_label(watch->pairs[i]).bytes)
            continue;
        // The error holds one message, so those before the last go out as warnings.
        if (!ok)
            ps_warn(error, "%s", error->message);
        ok = ps_query_check(watch->pairs[i], error);
    }
    return ok;
}
