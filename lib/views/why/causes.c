// Sharing each slow frame's lost time among its causes.
//
// The subject's samples fall into parts: one for each place where it waited, one for each function that grew,
// and one for the rest of its time without a processor. A part's extra time is what it has beyond an ordinary
// frame, and the lost time is shared in that proportion. If a frame of 16 ms, with 12 ms to spare, meets 60
// ms of work and a wait of 30 ms, it loses 78 ms: 52 to the work and 26 to the wait.
#include "growth.h"

#include "profstream/base/alloc.h"

#include <math.h>

enum { MOST_CAUSES = 1000, MOST_EPISODES = 256, MOST_LOCK_HOPS = 8, SURE_SAMPLES = 4 };
#define LEAST_SHARE 0.2 // of a frame's extra time, for a part that has fewer than SURE_SAMPLES

struct part {
    uint32_t samples[PS_ACTIVITIES];
    double extra;   // in samples; 0 if it is no cause
    uint32_t cause; // or PS_NO_ID
};

// The samples of one tick in the present frame.
struct tick {
    const struct ps_logged_sample *first, *end, *subject;
    uint32_t part;
};

struct inquiry {
    struct ps_why *why;
    struct ps_growth *growth;
    struct ps_map *cause_ids, *parts; // both from a struct ps_cause_key
    size_t bytes;                     // that the causes' counts take
    bool is_full;
    struct ps_error *error;
    struct tick *ticks; // those that show the subject
    size_t tick_count, tick_capacity;
    double sample_us;
};

static const struct ps_cause_key no_cpu = {PS_CAUSE_NO_CPU, {PS_NO_ID, PS_NO_ID, PS_NO_ID, PS_NO_ID}};

// Returns the time that a frame's samples can speak for. If they cover less than half of it, as when a filter
// took them or the whole machine stood still, the rest may have gone anywhere. They cover more
// than the frame if a queue of frames hid the start of its work.
static double seen_us(const struct ps_why *why, const struct ps_logged_frame *frame)
{
    const double us = (double)frame->subject_samples * why->log->timing.period_us;
    const bool is_longer =
        why->log->has_frames && us > (double)frame->video.us + 1.5 * why->log->timing.period_us;
    return is_longer || us < (double)frame->video.us / 2 ? us : (double)frame->video.us;
}

// Finds the frame's ticks, and what grew in it. Returns false if it shows nothing of the subject.
static bool measure(struct inquiry *inquiry, const struct ps_logged_frame *frame)
{
    inquiry->tick_count = 0;
    for (size_t i = 0; i < frame->count;) {
        struct tick tick = {.first = &frame->samples[i]};
        for (; i < frame->count && frame->samples[i].tick == tick.first->tick; i++)
            if (frame->samples[i].stack.thread == PS_SUBJECT_THREAD)
                tick.subject = &frame->samples[i];
        tick.end = frame->samples + i;
        inquiry->ticks =
            ps_grow(inquiry->ticks, &inquiry->tick_capacity, inquiry->tick_count + 1, sizeof tick);
        if (tick.subject)
            inquiry->ticks[inquiry->tick_count++] = tick;
    }
    inquiry->sample_us = ps_ratio(seen_us(inquiry->why, frame), inquiry->tick_count);
    if (inquiry->sample_us <= 0)
        return false;
    ps_growth_measure(inquiry->growth, frame, inquiry->sample_us);
    return true;
}

static void learn_frame(void *context, const struct ps_logged_frame *frame)
{
    struct inquiry *inquiry = context;
    if (measure(inquiry, frame))
        ps_growth_learn(inquiry->growth, frame);
}

// Parts

static struct part *part_at(const struct inquiry *inquiry, uint32_t id)
{
    return ps_map_value(inquiry->parts, id);
}

static void put_in_part(struct inquiry *inquiry, struct tick *tick, const struct ps_cause_key *key)
{
    tick->part = ps_map_add(inquiry->parts, PS_KEY(*key), NULL);
    part_at(inquiry, tick->part)->samples[tick->subject->activity]++;
}

static double extra_of(const struct inquiry *inquiry, uint32_t id)
{
    const struct ps_cause_key *key = ps_map_key_struct(inquiry->parts, id);
    const uint32_t *samples = part_at(inquiry, id)->samples;
    const struct ps_stack_counts *ordinary = &inquiry->why->log->ordinary.counts;
    if (key->kind == PS_CAUSE_WORK)
        return ps_growth_extra(inquiry->growth, key, samples[PS_RUNNING], samples[PS_QUEUED]);
    uint64_t usual = ps_why_subject(ordinary, PS_NO_ID).samples[PS_QUEUED];
    if (key->kind == PS_CAUSE_WAIT) {
        struct ps_wait_site site = {.thread = PS_SUBJECT_THREAD};
        memcpy(site.labels, key->labels, sizeof site.labels);
        const uint64_t *count = ordinary->waits ? ps_map_get(ordinary->waits, PS_KEY(site)) : NULL;
        usual = count ? *count : 0;
    }
    return samples[PS_QUEUED] + samples[PS_BLOCKED] + samples[PS_WAITING] -
           ps_why_ordinary_us(inquiry->why, usual) / inquiry->sample_us;
}

static void weigh_part(const struct inquiry *inquiry, uint32_t id, double lost_samples)
{
    const double extra = extra_of(inquiry, id);
    const double least = fmax(PS_LEAST_EXTRA_SAMPLES, fmin(LEAST_SHARE * lost_samples, SURE_SAMPLES));
    part_at(inquiry, id)->extra = extra >= least ? extra : 0;
}

static void find_parts(struct inquiry *inquiry, double lost_samples)
{
    ps_map_clear(inquiry->parts);
    for (struct tick *tick = inquiry->ticks; tick < inquiry->ticks + inquiry->tick_count; tick++) {
        struct ps_cause_key key = {.kind = PS_CAUSE_WAIT};
        tick->part = PS_NO_ID;
        if (ps_is_waiting(tick->subject)) {
            const struct ps_wait_site site = ps_wait_site_of(&tick->subject->stack);
            memcpy(key.labels, site.labels, sizeof key.labels);
        } else if (!ps_growth_key(inquiry->growth, &tick->subject->stack, &key)) {
            continue;
        }
        put_in_part(inquiry, tick, &key);
    }
    for (uint32_t id = 0; id < ps_map_count(inquiry->parts); id++)
        weigh_part(inquiry, id, lost_samples);
    const uint32_t queue = ps_map_add(inquiry->parts, PS_KEY(no_cpu), NULL);
    for (struct tick *tick = inquiry->ticks; tick < inquiry->ticks + inquiry->tick_count; tick++) {
        const bool is_taken = tick->part != PS_NO_ID && part_at(inquiry, tick->part)->extra > 0;
        if (tick->subject->activity == PS_QUEUED && !is_taken)
            put_in_part(inquiry, tick, &no_cpu);
    }
    weigh_part(inquiry, queue, lost_samples);
    // A machine that keeps a thread queued also runs it more slowly, so its usual work seems to grow a
    // little.
    for (uint32_t id = 0; id < queue; id++) {
        const struct ps_cause_key *key = ps_map_key_struct(inquiry->parts, id);
        if (key->kind == PS_CAUSE_WORK && part_at(inquiry, id)->extra < part_at(inquiry, queue)->extra &&
            !ps_growth_is_rare(inquiry->growth, key))
            part_at(inquiry, id)->extra = 0;
    }
}

// Causes

// Returns the cause's index, or PS_NO_ID past the limit.
static uint32_t find_cause(struct inquiry *inquiry, const struct ps_cause_key *key)
{
    struct ps_why *why = inquiry->why;
    uint32_t id = ps_map_find(inquiry->cause_ids, PS_KEY(*key));
    if (id != PS_NO_ID || why->cause_count == MOST_CAUSES)
        return id;
    id = ps_map_add(inquiry->cause_ids, PS_KEY(*key), NULL);
    why->causes =
        ps_extend(why->causes, &why->cause_count, &why->cause_capacity, (size_t)id + 1, sizeof *why->causes);
    why->causes[id].key = *key;
    return id;
}

static size_t bytes_of(const struct ps_cause *cause)
{
    return ps_stack_counts_bytes(&cause->counts) + ps_stack_counts_bytes(&cause->owners) +
           ps_stack_counts_bytes(&cause->after);
}

static void count_frame(struct ps_cause *cause, const struct ps_logged_frame *frame)
{
    const struct ps_video_frame *video = &frame->video;
    if (cause->frames++ == 0 || video->number != cause->last_frame + 1) {
        cause->episode_count++;
        if (cause->episodes_kept < MOST_EPISODES) {
            cause->episodes = ps_grow(cause->episodes, &cause->episode_capacity, cause->episodes_kept + 1,
                                      sizeof *cause->episodes);
            cause->episodes[cause->episodes_kept++] =
                (struct ps_episode){video->number, video->start_us, video->capture};
        }
    }
    cause->last_frame = video->number;
    if (cause->key.kind != PS_CAUSE_WAIT)
        return;
    cause->afters += frame->after_count > 0;
    for (size_t i = 0; i < frame->after_count; i++)
        if (frame->after[i].activity != PS_WAITING)
            ps_stack_counts_add(&cause->after, &frame->after[i].stack, frame->after[i].activity, 1, 0);
}

// Returns the sample of the thread that holds the subject's lock or, if that waits for a lock too, of the
// thread at the end of that chain. Returns NULL if there is none.
static const struct ps_logged_sample *find_owner(const struct inquiry *inquiry, const struct tick *tick)
{
    const struct ps_logged_sample *last = tick->subject;
    for (int hop = 0; hop < MOST_LOCK_HOPS && last->owner_tid; hop++) {
        const struct ps_logged_sample *next = tick->first;
        while (next < tick->end &&
               ps_frame_log_thread(inquiry->why->log, next->stack.thread)->tid != last->owner_tid)
            next++;
        if (next == tick->end || next == tick->subject)
            break;
        last = next;
    }
    return last == tick->subject ? NULL : last;
}

static void count_tick(const struct inquiry *inquiry, const struct tick *tick, struct ps_cause *cause)
{
    const bool is_wait = cause->key.kind == PS_CAUSE_WAIT;
    for (const struct ps_logged_sample *sample = tick->first; sample < tick->end; sample++) {
        if (sample == tick->subject || (is_wait && sample->activity != PS_WAITING))
            ps_stack_counts_add(&cause->counts, &sample->stack, sample->activity, 1, 0);
        if (sample != tick->subject)
            cause->others_active += sample->activity == PS_RUNNING || sample->activity == PS_QUEUED;
    }
    const struct ps_logged_sample *owner = find_owner(inquiry, tick);
    if (owner)
        ps_stack_counts_add(&cause->owners, &owner->stack, owner->activity, 1, 0);
}

static void share_out(struct inquiry *inquiry, const struct ps_logged_frame *frame, double lost_us)
{
    const uint32_t part_count = ps_map_count(inquiry->parts);
    double extra_us = 0;
    for (uint32_t id = 0; id < part_count; id++)
        extra_us += part_at(inquiry, id)->extra * inquiry->sample_us;
    // Parts that come to less than half of the loss get only their own time.
    const double scale = extra_us > lost_us / 2 ? lost_us / extra_us : 1;
    for (uint32_t id = 0; id < part_count; id++) {
        struct part *part = part_at(inquiry, id);
        part->cause = part->extra > 0 ? find_cause(inquiry, ps_map_key_struct(inquiry->parts, id)) : PS_NO_ID;
        if (part->cause == PS_NO_ID)
            continue;
        struct ps_cause *cause = &inquiry->why->causes[part->cause];
        cause->extra_samples += part->extra;
        cause->extra_us += part->extra * inquiry->sample_us;
        cause->lost_us += part->extra * inquiry->sample_us * scale;
        inquiry->bytes -= bytes_of(cause);
        count_frame(cause, frame);
        for (size_t i = 0; i < inquiry->tick_count; i++)
            if (inquiry->ticks[i].part == id)
                count_tick(inquiry, &inquiry->ticks[i], cause);
        inquiry->bytes += bytes_of(cause);
    }
}

static void explain_frame(void *context, const struct ps_logged_frame *frame)
{
    struct inquiry *inquiry = context;
    struct ps_why *why = inquiry->why;
    const double lost_us = fmax((double)frame->video.us - why->log->ordinary_us, 0);
    why->slow_samples += frame->subject_samples;
    why->lost_us += lost_us;
    why->unseen_us += fmin(lost_us, fmax((double)frame->video.us - seen_us(why, frame), 0));
    why->worst_us = fmax(why->worst_us, (double)frame->video.us);
    if (inquiry->is_full || !measure(inquiry, frame))
        return;
    ps_growth_choose(inquiry->growth, frame);
    find_parts(inquiry, lost_us / inquiry->sample_us);
    share_out(inquiry, frame, lost_us);
    inquiry->is_full = !ps_label_table_check(why->log->labels, inquiry->bytes, inquiry->error);
}

bool ps_why_find_causes(struct ps_why *why, struct ps_error *error)
{
    struct inquiry inquiry = {.why = why,
                              .growth = ps_growth_create(why),
                              .cause_ids = ps_map_create(0),
                              .parts = ps_map_create(sizeof(struct part)),
                              .error = error};
    const bool ok = ps_frame_log_visit_slow(why->log, learn_frame, &inquiry, error) &&
                    ps_frame_log_visit_slow(why->log, explain_frame, &inquiry, error) && !inquiry.is_full;
    ps_growth_destroy(inquiry.growth);
    ps_map_destroy(inquiry.cause_ids);
    ps_map_destroy(inquiry.parts);
    free(inquiry.ticks);
    return ok;
}
