// Finding the thread that a wait was for.
//
// A recorded lock owner settles it. Otherwise we look for a thread that is in some function for most of the
// wait, is seldom in it in ordinary frames, and has left it once the frame is over. A mixer that is in Mix
// 95% of the time, wait or no wait, does not qualify. A loader that is in Inflate for 90% of the wait and 2%
// of other times does. Nobody is blamed for a sleep, or for input or output.
#include "model.h"

#include <math.h>

#define LEAST_DURING 0.6 // of the wait, that a partner is in its function
#define LEAST_RISE 0.4   // of that share over the one in ordinary frames
// How unlikely the match must be by chance, as a natural logarithm: 1 in 20, and 1 in 1,000 for a thread that
// is always busy, since one of its many functions may well coincide with the wait.
#define LEAST_SURPRISE 3.0
#define LEAST_SURPRISE_IF_BUSY 7.0

// The samples of one function, in one thread or in a pool of them.
struct sightings {
    uint64_t during, ordinary, after;
    uint32_t thread; // the one with most of `during`
    uint64_t thread_during;
};

// Returns how strong the case against a function is, or 0 if there is none.
static double score(const struct ps_why *why, const struct ps_cause *cause, struct sightings seen)
{
    const struct ps_stack_counts *ordinary = &why->log->ordinary.counts;
    const uint64_t ordinary_ticks = ps_all_samples(ps_why_subject(ordinary, PS_NO_ID));
    const uint64_t ticks = ps_all_samples(ps_why_subject(&cause->counts, PS_NO_ID));
    const double during = fmin(ps_ratio((double)seen.during, ticks), 1);
    const double usual = ((double)seen.ordinary + 0.5) / ((double)ordinary_ticks + 1);
    const double after = ps_ratio((double)seen.after, cause->afters);
    if (during < LEAST_DURING || during - usual < LEAST_RISE || after > (during + usual) / 2)
        return 0;
    // The ticks of one wait are not independent, so each episode counts as a single trial.
    double surprise = during * log(during / usual);
    if (during < 1)
        surprise += (1 - during) * log((1 - during) / (1 - usual));
    const struct ps_function_count thread = ps_stack_counts_get(ordinary, seen.thread, PS_NO_ID);
    const bool is_always_busy = ps_percent(ps_active_samples(thread), ordinary_ticks) > 80;
    const double least = is_always_busy ? LEAST_SURPRISE_IF_BUSY : LEAST_SURPRISE;
    return (double)cause->episode_count * surprise >= least ? during - usual - after / 2 : 0;
}

// Sums the sightings of each function over all threads but the subject.
static struct ps_map *pool_sightings(const struct ps_why *why, const struct ps_cause *cause)
{
    struct ps_map *pool = ps_map_create(sizeof(struct sightings));
    struct ps_function_key key;
    struct ps_function_count count;
    for (uint32_t id = 0; ps_stack_counts_next(&cause->counts, &id, &key, &count);) {
        if (key.thread == PS_SUBJECT_THREAD || key.label == PS_NO_ID)
            continue;
        struct sightings *seen = ps_map_at(pool, PS_KEY(key.label));
        seen->during += ps_busy_samples(count);
        seen->ordinary +=
            ps_busy_samples(ps_stack_counts_get(&why->log->ordinary.counts, key.thread, key.label));
        seen->after += ps_busy_samples(ps_stack_counts_get(&cause->after, key.thread, key.label));
        if (ps_busy_samples(count) > seen->thread_during) {
            seen->thread = key.thread;
            seen->thread_during = ps_busy_samples(count);
        }
    }
    return pool;
}

// Returns the function that gives the partner away, or PS_NO_ID.
static uint32_t infer(const struct ps_why *why, struct ps_cause *cause)
{
    double best = 0;
    uint32_t function = PS_NO_ID;
    struct ps_function_key key;
    struct ps_function_count count;
    for (uint32_t id = 0; ps_stack_counts_next(&cause->counts, &id, &key, &count);) {
        if (key.thread == PS_SUBJECT_THREAD || key.label == PS_NO_ID)
            continue;
        const struct sightings seen = {
            .during = ps_busy_samples(count),
            .ordinary =
                ps_busy_samples(ps_stack_counts_get(&why->log->ordinary.counts, key.thread, key.label)),
            .after = ps_busy_samples(ps_stack_counts_get(&cause->after, key.thread, key.label)),
            .thread = key.thread};
        // A thread that sleeps, although it is usually busy, is more likely to be held up too.
        const bool is_asleep = ps_active_samples(count) < seen.during / 2 && !ps_why_is_own(why, key.label);
        const double points = is_asleep ? 0 : score(why, cause, seen);
        if (points > best) {
            best = points;
            function = key.label;
            cause->partner = (struct ps_partner){PS_PARTNER_INFERRED, .thread = key.thread};
        }
    }
    if (function != PS_NO_ID)
        return function;
    struct ps_map *pool = pool_sightings(why, cause);
    for (uint32_t id = 0; id < ps_map_count(pool); id++) {
        const struct sightings *seen = ps_map_value(pool, id);
        const uint32_t label = *(const uint32_t *)ps_map_key_struct(pool, id);
        const double points = ps_why_is_own(why, label) ? score(why, cause, *seen) : 0;
        if (points > best) {
            best = points;
            function = label;
            cause->partner = (struct ps_partner){PS_PARTNER_INFERRED, seen->thread, .has_others = true};
        }
    }
    ps_map_destroy(pool);
    return function;
}

static bool take_owner(struct ps_cause *cause)
{
    uint64_t all = 0, most = 0;
    uint32_t thread = 0;
    struct ps_function_key key;
    struct ps_function_count count;
    for (uint32_t id = 0; ps_stack_counts_next(&cause->owners, &id, &key, &count);) {
        const uint64_t samples = key.label == PS_NO_ID ? ps_all_samples(count) : 0;
        all += samples;
        if (samples > most) {
            most = samples;
            thread = key.thread;
        }
    }
    if (all <= ps_all_samples(ps_why_subject(&cause->counts, PS_NO_ID)) / 3)
        return false;
    cause->partner = (struct ps_partner){PS_PARTNER_OWNER, thread, .has_others = ps_percent(most, all) < 80};
    return true;
}

void ps_why_find_partner(const struct ps_why *why, struct ps_cause *cause)
{
    const struct ps_function_count subject = ps_why_subject(&cause->counts, PS_NO_ID);
    struct ps_partner *partner = &cause->partner;
    if (cause->key.kind != PS_CAUSE_WAIT)
        return;
    if (take_owner(cause))
        partner->path = ps_why_common_path(&cause->owners, partner->thread);
    else if (subject.samples[PS_WAITING] > subject.samples[PS_BLOCKED] && infer(why, cause) != PS_NO_ID)
        partner->path = ps_why_common_path(&cause->counts, partner->thread);
    partner->entry = partner->path.depth > 0 ? partner->path.labels[0] : PS_NO_ID;
    if (partner->path.depth > 1 && ps_why_is_own(why, partner->path.labels[1]))
        ps_path_cut(&partner->path, 1);
}
