// Recorded lock owners are followed as far as they go. The rest is inferred from timing, which skips the
// threads in between: whatever waits for whatever, the one at the end is busy.
//
// A job matches a wait if some thread is in it for most of the wait, and near its end. It is blamed if, over
// all waits in that place, it matches more often than its share of ordinary frames explains, and is over when
// they are. A mixer that is in Mix 95% of the time, wait or no wait, does not qualify. Inflate does, if
// ordinary frames see it 2% of the time, on whichever worker it runs.
//
// A sleep or a read is for no other thread. But a collector stops a thread anywhere, so a job that is to
// blame for other waits is to blame for these too. A loop that spins without a call looks like work. It is
// taken for a wait only if, time after time, it begins and ends with a job that is no more usual than itself.
#include "critical_path.h"

#include "profstream/base/alloc.h"

#include <math.h>

#define LEAST_DURING 0.6  // of a wait, that a thread is in the job
#define LEAST_RISE 0.4    // of that share over the one in ordinary frames
#define QUEUED_WEIGHT 0.8 // a thread that has no processor may be held up too
enum { MOST_LOCK_HOPS = 8, MOST_PAIRS = 1 << 16, LEAST_SPINS = 3 };

// The site PS_NO_ID stands for all waits that another thread may end, and the job PS_NO_ID for any or none.
struct pair {
    uint32_t site, job, is_work;
};

struct matches {
    uint64_t count, last_wait; // the latter counts a wait once, although two threads were in the job
    double usual_shares;
    struct ps_share goes_on;
};

struct job {
    uint32_t label;
    double during, usual_share;
};

struct ps_critical_path {
    const struct ps_why *why;
    uint64_t ordinary_ticks, waits;
    struct ps_map *pairs; // to a struct matches
    bool learns;
    uint32_t *places; // by label: in `jobs`, from 1

    // The present wait.
    struct ps_parts *parts;
    const struct ps_part *part;
    uint32_t index, site;
    const struct ps_frame_step *late; // near its end
    struct ps_frame_step after;       // two ticks after it; empty if that is not known
    struct job *jobs;                 // that one thread was in at `late`
    size_t job_capacity;
};

struct ps_critical_path *ps_critical_path_create(const struct ps_why *why)
{
    struct ps_critical_path *path = ps_alloc(1, sizeof *path);
    path->why = why;
    path->ordinary_ticks = ps_all_samples(ps_why_usual(why, PS_NO_ID));
    path->pairs = ps_map_create(sizeof(struct matches));
    path->places = ps_alloc((size_t)ps_label_table_count(why->log->labels) + 1, sizeof *path->places);
    return path;
}

void ps_critical_path_destroy(struct ps_critical_path *path)
{
    ps_map_destroy(path->pairs);
    free(path->places);
    free(path->jobs);
    free(path);
}

static bool is_busy(const struct ps_critical_path *path, const struct ps_logged_sample *sample)
{
    return sample && sample->stack.thread != PS_SUBJECT_THREAD && sample->activity != PS_WAITING &&
           !ps_parts_is_polling(path->parts, sample);
}

static const struct ps_logged_sample *sample_of(const struct ps_frame_step *step, uint32_t thread)
{
    for (const struct ps_logged_sample *sample = step->first; sample != step->end; sample++)
        if (sample->stack.thread == thread)
            return sample;
    return NULL;
}

static bool is_in(const struct ps_logged_sample *sample, uint32_t label)
{
    for (uint32_t k = 0; k < sample->stack.depth; k++)
        if (sample->stack.labels[k] == label)
            return true;
    return false;
}

// Makes a part the present wait. Returns false if it cannot be one.
static bool begin(struct ps_critical_path *path, struct ps_parts *parts, uint32_t index)
{
    const struct ps_part *part = path->part = &parts->items[index];
    path->parts = parts;
    path->index = index;
    if (part->kind == PS_CAUSE_NO_CPU)
        return false;
    const uint32_t late = part->ticks - (part->ticks > 2) - part->ticks / 8;
    size_t last = 0;
    for (uint32_t seen = 0;; last++) {
        if (parts->steps[last].part == index && ++seen == late)
            path->late = &parts->steps[last];
        if (seen == part->ticks)
            break;
    }
    const struct ps_logged_frame *frame = parts->frame;
    path->after = last + 2 < parts->step_count ? parts->steps[last + 2] : (struct ps_frame_step){0};
    if (!path->after.first && frame->after)
        path->after = (struct ps_frame_step){frame->after, .end = frame->after + frame->after_count};
    path->site = ps_site_of(&path->late->subject->stack);
    uint32_t stays = 0;
    for (size_t i = 0; i <= last; i++) {
        const struct ps_short_stack *stack = &parts->steps[i].subject->stack;
        stays += parts->steps[i].part == index && stack->labels[stack->depth - 1] == path->site;
    }
    return part->kind == PS_CAUSE_WAIT || 3 * stays >= 2 * part->ticks;
}

// Says whether another thread can end the present wait in the usual way.
static bool is_open(const struct ps_critical_path *path)
{
    return 3 * path->part->spins > path->part->ticks || 2 * path->part->blocked < path->part->ticks;
}

static bool matches_wait(const struct ps_critical_path *path, const struct job *job)
{
    if (path->part->kind == PS_CAUSE_WAIT || !path->learns)
        return job->during >= LEAST_DURING && job->during - job->usual_share >= LEAST_RISE;
    const uint64_t usual = ps_all_samples(ps_why_usual(path->why, path->site));
    return job->during * path->part->ticks >= QUEUED_WEIGHT * path->part->extra &&
           job->usual_share <= ps_ratio((double)usual, path->ordinary_ticks);
}

// Fills `jobs` with those of a thread's functions that match the present wait, and returns their number.
static size_t match_jobs(struct ps_critical_path *path, const struct ps_logged_sample *late)
{
    // Threads that are in the same code share the work.
    if (!is_busy(path, late) || (path->part->kind == PS_CAUSE_WORK && is_in(late, path->site)))
        return 0;
    // Many threads sleep in the same call.
    const uint32_t depth = ps_is_waiting(late) ? ps_own_depth(&late->stack) : late->stack.depth;
    path->jobs = ps_grow(path->jobs, &path->job_capacity, (size_t)depth + 1, sizeof *path->jobs);
    for (uint32_t k = 0; k < depth; k++) {
        const uint32_t label = late->stack.labels[k];
        const struct ps_function_count usual =
            ps_call_tree_count(&path->why->log->tree, PS_ORDINARY, late->stack.thread, label);
        path->jobs[k] =
            (struct job){label, 0, ps_ratio((double)ps_busy_samples(usual), path->ordinary_ticks)};
        path->places[label] = k + 1;
    }
    for (size_t i = 0; i < path->parts->step_count; i++) {
        const struct ps_frame_step *step = &path->parts->steps[i];
        const struct ps_logged_sample *sample =
            step->part == path->index ? sample_of(step, late->stack.thread) : NULL;
        if (!is_busy(path, sample))
            continue;
        const double weight = (sample->activity == PS_QUEUED ? QUEUED_WEIGHT : 1) / path->part->ticks;
        for (uint32_t k = 0; k < sample->stack.depth; k++)
            if (path->places[sample->stack.labels[k]] > 0)
                path->jobs[path->places[sample->stack.labels[k]] - 1].during += weight;
    }
    size_t count = 0;
    for (uint32_t k = 0; k < depth; k++) {
        path->places[path->jobs[k].label] = 0;
        if (matches_wait(path, &path->jobs[k]))
            path->jobs[count++] = path->jobs[k];
    }
    return count;
}

static void count_match(struct ps_critical_path *path, uint32_t site, struct job job, bool goes_on)
{
    const struct pair pair = {site, job.label, path->part->kind == PS_CAUSE_WORK};
    struct matches *matches = ps_map_count(path->pairs) < MOST_PAIRS ? ps_map_at(path->pairs, PS_KEY(pair))
                                                                     : ps_map_get(path->pairs, PS_KEY(pair));
    if (!matches || matches->last_wait == path->waits)
        return;
    matches->last_wait = path->waits;
    matches->count++;
    matches->usual_shares += job.usual_share;
    matches->goes_on.hits += goes_on;
    matches->goes_on.trials += path->after.first != NULL;
}

void ps_critical_path_learn(struct ps_critical_path *path, struct ps_parts *parts, uint32_t part)
{
    if (!begin(path, parts, part) || !is_open(path))
        return;
    path->learns = true;
    path->waits++;
    count_match(path, path->site, (struct job){.label = PS_NO_ID}, false);
    count_match(path, PS_NO_ID, (struct job){.label = PS_NO_ID}, false);
    for (const struct ps_logged_sample *late = path->late->first; late < path->late->end; late++)
        for (size_t k = match_jobs(path, late); k-- > 0;) {
            const struct ps_logged_sample *after = sample_of(&path->after, late->stack.thread);
            const bool goes_on = is_busy(path, after) && is_in(after, path->jobs[k].label);
            count_match(path, path->site, path->jobs[k], goes_on);
            count_match(path, PS_NO_ID, path->jobs[k], goes_on);
        }
}

// The ticks of one wait are not independent, so each wait is a single trial.
static bool is_proven(const struct ps_critical_path *path, uint32_t site, uint32_t job, uint64_t least)
{
    const bool is_work = path->part->kind == PS_CAUSE_WORK;
    const struct pair pair = {site, job, is_work}, any = {site, PS_NO_ID, is_work};
    const struct matches *matches = ps_map_get(path->pairs, PS_KEY(pair)),
                         *all = ps_map_get(path->pairs, PS_KEY(any));
    if (!matches || !all || matches->count < least || (is_work && 4 * matches->count < 3 * all->count))
        return false;
    const double usual = ps_ratio(matches->usual_shares, matches->count),
                 ticks = (double)path->ordinary_ticks;
    return ps_fraction(matches->goes_on) <= (is_work ? 0.25 : (1 + usual) / 2) &&
           ps_stands_out((struct ps_share){(double)matches->count, (double)all->count},
                         (struct ps_share){usual * ticks, ticks});
}

static bool is_to_blame(const struct ps_critical_path *path, uint32_t job)
{
    if (path->part->kind == PS_CAUSE_WORK)
        return is_proven(path, path->site, job, LEAST_SPINS);
    return (is_open(path) && is_proven(path, path->site, job, 1)) || is_proven(path, PS_NO_ID, job, 2);
}

// Returns the thread whose job fits best, or PS_NO_ID.
static uint32_t infer(struct ps_critical_path *path, uint32_t *job)
{
    uint32_t thread = PS_NO_ID;
    double most = 0;
    for (const struct ps_logged_sample *late = path->late->first; late < path->late->end; late++) {
        const size_t count = match_jobs(path, late);
        const struct job *best = path->jobs;
        bool is_blamed = false;
        for (const struct job *next = path->jobs; count > 0 && next < path->jobs + count; next++) {
            is_blamed |= is_to_blame(path, next->label);
            if (next->during - next->usual_share > best->during - best->usual_share)
                best = next;
        }
        if (is_blamed && best->during - best->usual_share > most) {
            most = best->during - best->usual_share;
            thread = late->stack.thread;
            *job = best->label;
        }
    }
    return thread;
}

// Returns the sample at the end of the chain of lock owners that starts at the subject, or NULL.
static const struct ps_logged_sample *last_owner(const struct ps_frame_log *log,
                                                 const struct ps_frame_step *step, uint32_t *first_owner)
{
    const struct ps_logged_sample *last = step->subject;
    for (int hop = 0; hop < MOST_LOCK_HOPS && last->owner_tid; hop++) {
        const struct ps_logged_sample *next = step->first;
        while (next < step->end && ps_frame_log_thread(log, next->stack.thread)->tid != last->owner_tid)
            next++;
        if (next == step->end || next == step->subject)
            break;
        if (hop == 0)
            *first_owner = next->stack.thread;
        last = next;
    }
    return last == step->subject ? NULL : last;
}

void ps_critical_path_follow(struct ps_critical_path *path, struct ps_parts *parts, uint32_t part,
                             struct ps_cause *cause)
{
    path->learns = false;
    if (!begin(path, parts, part))
        return;
    const struct ps_logged_sample *owner = NULL; // in the middle of the wait
    uint32_t owned = 0, busy = 0, first_owner = PS_NO_ID, job = PS_NO_ID;
    struct ps_frame_step *const end = parts->steps + parts->step_count;
    for (struct ps_frame_step *step = parts->steps; step < end; step++) {
        if (step->part != part || !(step->culprit = last_owner(path->why->log, step, &first_owner)))
            continue;
        owner = 2 * owned++ <= path->part->ticks ? step->culprit : owner;
        busy += is_busy(path, step->culprit);
    }
    const bool is_owned = owner && 3 * owned > path->part->ticks;
    const uint32_t inferred = is_owned && 2 * busy >= owned ? PS_NO_ID : infer(path, &job);
    for (struct ps_frame_step *step = parts->steps; step < end; step++)
        if (step->part == part && (inferred != PS_NO_ID || !is_owned)) {
            const struct ps_logged_sample *sample = sample_of(step, inferred);
            step->culprit = is_busy(path, sample) ? sample : NULL;
        }
    if (inferred == PS_NO_ID && !is_owned)
        return;
    if (cause->kind == PS_CAUSE_WORK)
        cause->spins = path->part->ticks;
    cause->kind = PS_CAUSE_WAIT;
    cause->evidence = inferred != PS_NO_ID ? PS_EVIDENCE_INFERRED : PS_EVIDENCE_OWNER;
    cause->thread = inferred != PS_NO_ID ? inferred : owner->stack.thread;
    cause->key = inferred != PS_NO_ID ? job : owner->stack.labels[0];
    cause->via = is_owned && first_owner != cause->thread ? first_owner : PS_NO_ID;
}
