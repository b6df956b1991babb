// Leaving out the samples outside a range of time, and the notes that would contradict that.
#include "profstream/profile/frames/time_range.h"

#include "profstream/base/alloc.h"

static bool is_past(struct ps_time_range range, uint64_t us)
{
    return range.to_us > 0 && us >= range.to_us;
}

static bool is_within(struct ps_time_range range, uint64_t us)
{
    return us >= range.from_us && !is_past(range, us);
}

static bool take_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    struct ps_time_filter *filter = context;
    if (note->kind == PS_NOTE_SELECTION)
        return ps_fail(error, "a selection of slow frames cannot be cut by time; give --from and --to to "
                              "ps-frames --select");
    if (note->kind == PS_NOTE_START)
        filter->is_in_tick = false;
    uint64_t us;
    if (note->kind == PS_NOTE_FRAME && ps_note_number(note, "us", &us) && !is_within(filter->range, us))
        return true;
    const bool is_over = filter->is_in_tick && is_past(filter->range, filter->tick_us);
    if (note->kind == PS_NOTE_SPAN ||
        (is_over && (note->kind == PS_NOTE_THREAD || note->kind == PS_NOTE_EXIT)))
        return true;
    return ps_sink_note(&filter->next, note, error);
}

static bool take_sample(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    struct ps_time_filter *filter = context;
    if (!filter->is_in_tick || sample->tick != filter->tick)
        filter->tick_us = sample->time_us;
    filter->is_in_tick = true;
    filter->tick = sample->tick;
    filter->latest_us = PS_MAX(filter->latest_us, sample->time_us);
    if (!is_within(filter->range, filter->tick_us))
        return true;
    filter->has_passed_any = true;
    return ps_sink_sample(&filter->next, sample, error);
}

static bool flush(void *context, struct ps_error *error)
{
    const struct ps_time_filter *filter = context;
    return ps_sink_flush(&filter->next, error);
}

struct ps_sink ps_time_filter_sink(struct ps_time_filter *filter, struct ps_sink next)
{
    if (filter->range.from_us == 0 && filter->range.to_us == 0)
        return next;
    filter->next = next;
    return (struct ps_sink){filter, take_note, take_sample, .ignores_words = next.ignores_words,
                            .flush = flush};
}

bool ps_time_filter_check(const struct ps_time_filter *filter, struct ps_error *error)
{
    if (filter->has_passed_any || (!filter->is_in_tick && filter->latest_us == 0))
        return true;
    return ps_fail_placed(error, "no sample lies between --from and --to; the last is at %.2f s",
                          (double)filter->latest_us / 1e6);
}
