// Working out the span of ticks, time and frames that a capture's samples cover.
#include "profstream/profile/overview/captures.h"

#include "profstream/base/alloc.h"

static void widen(struct ps_interval *bounds, uint64_t value)
{
    if (!bounds->known)
        *bounds = (struct ps_interval){true, value, value};
    else if (value >= bounds->last)
        bounds->last = value;
    else
        bounds->first = PS_MIN(bounds->first, value);
}

static void extend(struct ps_extent *extent, const struct ps_sample *sample)
{
    extent->samples++;
    widen(&extent->ticks, sample->tick);
    widen(&extent->us, sample->time_us);
    if (sample->frame != PS_NO_FRAME)
        widen(&extent->frames, sample->frame);
}

void ps_coverage_add(struct ps_coverage *coverage, const struct ps_sample *sample, uint64_t thread_samples)
{
    extend(sample->flags & PS_FLAG_MAIN ? &coverage->main : &coverage->others, sample);
    coverage->most_samples = PS_MAX(coverage->most_samples, thread_samples);
    coverage->tick_runs += coverage->tick_runs == 0 || sample->tick != coverage->last_tick;
    coverage->is_unordered |= sample->tick < coverage->last_tick;
    coverage->last_tick = sample->tick;
}

const struct ps_extent *ps_coverage_extent(const struct ps_coverage *coverage)
{
    return coverage->main.samples ? &coverage->main : &coverage->others;
}

static uint64_t add_capped(uint64_t a, uint64_t b)
{
    return a + PS_MIN(b, UINT64_MAX - a);
}

static uint64_t count_ticks_present(const struct ps_coverage *coverage)
{
    if (coverage->main.samples)
        return coverage->main.samples;
    return coverage->is_unordered ? coverage->most_samples : coverage->tick_runs;
}

struct ps_span ps_coverage_span(const struct ps_coverage *coverage)
{
    const struct ps_extent *extent = ps_coverage_extent(coverage);
    if (extent->samples == 0)
        return (struct ps_span){0};
    struct ps_span span = {.ticks = add_capped(extent->ticks.last - extent->ticks.first, 1),
                           .us = extent->us.last - extent->us.first,
                           .frames = extent->frames.last - extent->frames.first};
    // Other threads may outlast the main one, as when a filter kept only a part of its samples.
    const struct ps_interval *others = &coverage->others.ticks;
    uint64_t room = PS_MAX(span.ticks, add_capped(others->last - others->first, 1));
    if (coverage->span_line) {
        const struct ps_note note = {PS_NOTE_SPAN, ps_text_of(coverage->span_line)};
        if (ps_note_number(&note, "ticks", &span.ticks))
            room = span.ticks;
        ps_note_number(&note, "us", &span.us);
        ps_note_number(&note, "frames", &span.frames);
        span.is_selected = true;
    }
    span.is_merged = coverage->main.samples > span.ticks || coverage->most_samples > room;
    span.ticks_present = span.is_selected ? span.ticks : PS_MIN(count_ticks_present(coverage), span.ticks);
    span.lacks_frames = span.frames == 0;
    return span;
}

void ps_span_add(struct ps_span *sum, const struct ps_span *span)
{
    sum->ticks = add_capped(sum->ticks, span->ticks);
    sum->us = add_capped(sum->us, span->us);
    sum->frames = add_capped(sum->frames, span->frames);
    sum->ticks_present = add_capped(sum->ticks_present, span->ticks_present);
    sum->is_selected |= span->is_selected;
    sum->is_merged |= span->is_merged;
    sum->lacks_frames |= span->lacks_frames;
}
