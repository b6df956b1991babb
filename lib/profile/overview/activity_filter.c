// Marking the samples that a view must not count.
#include "profstream/profile/overview/activity_filter.h"

static bool take_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    const struct ps_activity_filter *filter = context;
    return ps_sink_note(&filter->next, note, error);
}

static bool take_sample(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    struct ps_activity_filter *filter = context;
    if (!(sample->flags & filter->flags))
        return ps_sink_sample(&filter->next, sample, error);
    struct ps_sample marked = *sample;
    marked.flags |= PS_FLAG_LEFT_OUT;
    filter->left_out++;
    return ps_sink_sample(&filter->next, &marked, error);
}

struct ps_sink ps_activity_filter_sink(struct ps_activity_filter *filter, struct ps_sink next)
{
    if (!filter->flags)
        return next;
    filter->next = next;
    return (struct ps_sink){filter, take_note, take_sample, .ignores_words = next.ignores_words};
}
