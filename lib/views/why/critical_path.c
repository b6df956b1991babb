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

// A function, in all threads but the subject.
struct pooled {
    double usual_share;
    uint32_t ticks; // of the present wait, in which any of them was busy in it
    const struct ps_frame_step *last_step;
    uint32_t place; // in `jobs`, from 1
};

struct ps_critical_path {
    const struct ps_why *why;
    uint64_t ordinary_ticks, waits;
    struct ps_map *pairs; // to a struct matches
    bool learns;
    struct pooled *functions; // by label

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
    path->functions = ps_alloc((size_t)ps_label_table_count(why->log->labels) + 1, sizeof *path->functions);
    for (uint32_t id = 0; id < why->log->tree.function_count; id++) {
        const struct ps_call_function *function = ps_call_tree_function(&why->log->tree, id);
        if (function->thread != PS_SUBJECT_THREAD && function->label != PS_NO_ID)
            path->functions[function->label].usual_share +=
                ps_ratio((double)ps_busy_samples(function->in[PS_ORDINARY]), path->ordinary_ticks);
    }
    return path;
}

void ps_critical_path_destroy(struct ps_critical_path *path)
{
    ps_map_destroy(path->pairs);
    free(path->functions);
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

static void pool_step(struct ps_critical_path *path, const struct ps_frame_step *step, bool clears)
{
    for (const struct ps_logged_sample *sample = step->first; sample < step->end; sample++)
        for (uint32_t k = is_busy(path, sample) ? sample->stack.depth : 0; k-- > 0;) {
            struct pooled *pooled = &path->functions[sample->stack.labels[k]];
            pooled->ticks = clears ? 0 : pooled->ticks + (pooled->last_step != step);
            pooled->last_step = clears ? NULL : step;
        }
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
    pool_step(path, path->late, true);
    uint32_t stays = 0;
    for (size_t i = 0; i <= last; i++) {
        const struct ps_short_stack *stack = &parts->steps[i].subject->stack;
        if (parts->steps[i].part != index)
            continue;
        stays += stack->labels[stack->depth - 1] == path->site;
        if (part->kind == PS_CAUSE_WAIT)
            pool_step(path, &parts->steps[i], false);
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
        path->functions[label].place = k + 1;
    }
    for (size_t i = 0; i < path->parts->step_count; i++) {
        const struct ps_frame_step *step = &path->parts->steps[i];
        const struct ps_logged_sample *sample =
            step->part == path->index ? sample_of(step, late->stack.thread) : NULL;
        if (!is_busy(path, sample))
            continue;
        const double weight = (sample->activity == PS_QUEUED ? QUEUED_WEIGHT : 1) / path->part->ticks;
        for (uint32_t k = 0; k < sample->stack.depth; k++)
            if (path->functions[sample->stack.labels[k]].place > 0)
                path->jobs[path->functions[sample->stack.labels[k]].place - 1].during += weight;
    }
    size_t count = 0;
    for (uint32_t k = 0; k < depth; k++) {
        struct job *job = &path->jobs[k];
        struct pooled *pooled = &path->functions[job->label];
        pooled->place = 0;
        // A job may pass from one worker to another, but what the others usually do is no part of it.
        if (path->part->kind == PS_CAUSE_WAIT && job->during >= LEAST_DURING / 2)
            job->during = fmax(job->during, QUEUED_WEIGHT * ps_ratio(pooled->ticks, path->part->ticks) -
                                                (pooled->usual_share - job->usual_share));
        if (matches_wait(path, job))
            path->jobs[count++] = *job;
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

struct owners {
    uint32_t first, ticks;               // the thread that holds the subject's own lock
    uint32_t busy_ticks;                 // in which the last was waiting for no further thread
    const struct ps_logged_sample *last; // in the middle of the wait
};

// Makes the last owner the culprit of each step.
static struct owners follow_owners(const struct ps_critical_path *path)
{
    struct owners owners = {.first = PS_NO_ID};
    for (size_t i = 0; i < path->parts->step_count; i++) {
        struct ps_frame_step *step = &path->parts->steps[i];
        if (step->part != path->index)
            continue;
        step->culprit = last_owner(path->why->log, step, &owners.first);
        if (!step->culprit)
            continue;
        if (2 * owners.ticks++ <= path->part->ticks)
            owners.last = step->culprit;
        owners.busy_ticks +=
            !ps_parts_is_polling(path->parts, step->culprit) &&
            (!ps_is_waiting(step->culprit) || ps_parts_is_blocked(path->parts, step->culprit));
    }
    return owners;
}

// Makes the thread the culprit of each step or, while it is idle, any that is in its job.
static void blame_thread(const struct ps_critical_path *path, uint32_t thread, uint32_t job)
{
    for (size_t i = 0; i < path->parts->step_count; i++) {
        struct ps_frame_step *step = &path->parts->steps[i];
        if (step->part != path->index)
            continue;
        step->culprit = NULL;
        for (const struct ps_logged_sample *sample = step->first; sample < step->end; sample++)
            if (is_busy(path, sample) &&
                (sample->stack.thread == thread || (!step->culprit && is_in(sample, job))))
                step->culprit = sample;
    }
}

void ps_critical_path_follow(struct ps_critical_path *path, struct ps_parts *parts, uint32_t part,
                             struct ps_cause *cause)
{
    path->learns = false;
    if (!begin(path, parts, part))
        return;
    const struct owners owners = follow_owners(path);
    const bool is_owned = owners.last && 3 * owners.ticks > path->part->ticks;
    uint32_t job = PS_NO_ID;
    uint32_t thread = is_owned && 2 * owners.busy_ticks >= owners.ticks ? PS_NO_ID : infer(path, &job);
    if (thread == PS_NO_ID && is_owned) {
        thread = owners.last->stack.thread;
        job = owners.last->stack.labels[0];
        cause->evidence = PS_EVIDENCE_OWNER;
    } else {
        blame_thread(path, thread, job);
        if (thread == PS_NO_ID)
            return;
        cause->evidence = PS_EVIDENCE_INFERRED;
    }
    if (cause->kind == PS_CAUSE_WORK)
        cause->spins = path->part->ticks;
    cause->kind = PS_CAUSE_WAIT;
    cause->thread = thread;
    cause->key = job;
    cause->via = is_owned && owners.first != thread ? owners.first : PS_NO_ID;
}
