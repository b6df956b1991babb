// Finding where ticks end, and noticing what a filter did to them.
#include "profstream/profile/overview/tick_tracker.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>

// Ticks are numbered from 1 as they come, whatever the stream calls them.
struct presence {
    uint64_t last_tick;
    bool was_subject, was_other;
};

struct ps_tick_tracker {
    struct ps_overview *overview;
    struct ps_subject_choice asked, subject; // a selection of slow frames may name its own
    struct ps_tick_visitor visitor;
    struct presence *threads;
    size_t thread_count, thread_capacity;

    bool is_open, has_subject;
    uint64_t tick, number, capture_start;
    uint64_t subject_samples;
    uint64_t falls, repeats, absences;
};

struct ps_tick_tracker *ps_tick_tracker_create(struct ps_overview *overview, struct ps_subject_choice subject,
                                               struct ps_tick_visitor visitor)
{
    struct ps_tick_tracker *ticks = ps_alloc(1, sizeof *ticks);
    *ticks = (struct ps_tick_tracker){
        .overview = overview, .asked = subject, .subject = subject, .visitor = visitor};
    return ticks;
}

void ps_tick_tracker_destroy(struct ps_tick_tracker *ticks)
{
    if (ticks)
        free(ticks->threads);
    free(ticks);
}

void ps_tick_tracker_end(struct ps_tick_tracker *ticks)
{
    if (ticks->is_open)
        ticks->visitor.end_tick(ticks->visitor.context);
    ticks->is_open = ticks->has_subject = false;
}

bool ps_tick_tracker_note(struct ps_tick_tracker *ticks, const struct ps_note *note, struct ps_error *error)
{
    if (note->kind == PS_NOTE_START) {
        ps_tick_tracker_end(ticks);
        ticks->capture_start = ticks->number;
    }
    uint64_t tid;
    if (note->kind == PS_NOTE_START)
        ticks->subject = ticks->asked;
    if (note->kind == PS_NOTE_SELECTION && !ticks->asked.is_chosen && ps_note_number(note, "tid", &tid))
        ticks->subject = (struct ps_subject_choice){true, (uint32_t)tid};
    return ps_overview_note(ticks->overview, note, error);
}

static void start_tick(struct ps_tick_tracker *ticks, uint64_t tick)
{
    ticks->repeats += ticks->is_open && tick == ticks->tick;
    if (ticks->is_open && tick < ticks->tick) {
        ticks->falls++;
        ticks->capture_start = ticks->number;
    }
    ps_tick_tracker_end(ticks);
    ticks->is_open = true;
    ticks->tick = tick;
    ticks->number++;
}

bool ps_tick_tracker_sample(struct ps_tick_tracker *ticks, const struct ps_sample *sample,
                            struct ps_error *error)
{
    const struct ps_thread_info *thread = ps_overview_sample(ticks->overview, sample, error);
    if (!thread)
        return false;
    ticks->threads = ps_extend(ticks->threads, &ticks->thread_count, &ticks->thread_capacity,
                               (size_t)thread->index + 1, sizeof *ticks->threads);
    struct presence *presence = &ticks->threads[thread->index];
    const bool is_subject =
        ticks->subject.is_chosen ? sample->tid == ticks->subject.tid : (sample->flags & PS_FLAG_MAIN) != 0;
    if (!ticks->is_open || sample->tick != ticks->tick || presence->last_tick == ticks->number ||
        (is_subject && ticks->has_subject))
        start_tick(ticks, sample->tick);
    // The id of a thread that has exited may come back as another's.
    if (!is_subject && !thread->has_exited && presence->last_tick > ticks->capture_start)
        ticks->absences += ticks->number - presence->last_tick - 1;
    presence->last_tick = ticks->number;
    presence->was_subject |= is_subject;
    presence->was_other |= !is_subject;
    ticks->has_subject |= is_subject;
    ticks->subject_samples += is_subject;
    ticks->visitor.sample(ticks->visitor.context, sample, thread, is_subject);
    return true;
}

struct ps_subject_choice ps_tick_tracker_subject(const struct ps_tick_tracker *ticks)
{
    return ticks->subject;
}

uint64_t ps_tick_tracker_subject_samples(const struct ps_tick_tracker *ticks)
{
    return ticks->subject_samples;
}

bool ps_tick_tracker_is_subject(const struct ps_tick_tracker *ticks, const struct ps_thread_info *thread)
{
    if (thread->samples > 0)
        return !ticks->threads[thread->index].was_other;
    return ticks->subject.is_chosen ? thread->tid == ticks->subject.tid : thread->is_main;
}

static void warn_of_order(const struct ps_tick_tracker *ticks, const struct ps_error *error)
{
    if (ticks->falls)
        ps_warn(error,
                "the ticks are out of order (they fall back %" PRIu64
                " time%s), and only adjacent lines count as "
                "one tick; keep the # lines of joined captures, or restore the order with sort -s -n -k1,1",
                ticks->falls, ps_plural(ticks->falls));
    if (ticks->repeats)
        ps_warn(error, "a thread has several samples in one tick, so the threads may be paired wrongly; "
                       "join captures with cat, # lines included, and do not sort them together");
}

static void warn_of_filter(const struct ps_tick_tracker *ticks, const struct ps_error *error)
{
    const uint32_t count = ps_overview_thread_count(ticks->overview);
    bool is_missing = ticks->absences > 0;
    for (uint32_t rank = 0; rank < count; rank++) {
        const struct ps_thread_info *thread = ps_overview_thread(ticks->overview, rank);
        is_missing |=
            thread->samples == 0 && !thread->has_exited && !ps_tick_tracker_is_subject(ticks, thread);
    }
    const char *advice = "ps-tick --pair FUNCTION --select keeps whole ticks";
    if (is_missing)
        ps_warn(error, "other threads are missing from some ticks, as after a filter; %s", advice);
    else if (count == 1 && !ps_overview_thread(ticks->overview, 0)->is_listed)
        ps_warn(error, "there is only one thread; if a filter took away the other threads, %s", advice);
}

bool ps_tick_tracker_check(const struct ps_tick_tracker *ticks, struct ps_error *error)
{
    if (ps_overview_sample_count(ticks->overview) == 0)
        return true;
    warn_of_order(ticks, error);
    if (ticks->subject_samples > 0)
        warn_of_filter(ticks, error);
    else if (ticks->asked.is_chosen)
        return ps_fail_placed(error, "thread %" PRIu32 " has no samples; ps-tally lists the threads",
                              ticks->subject.tid);
    else
        ps_warn(error,
                "the main thread has no samples, as after a filter; ps-tick --main TID takes another thread");
    return true;
}
