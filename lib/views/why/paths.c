// Pieces of stacks, put together from counts: the one that tells a cause, and those that take steady time.
#include "model.h"

#include "profstream/base/alloc.h"

enum {
    NEARLY_ALL_PERCENT = 80,
    MOST_PERCENT = 60,
    LEAST_PART_PERCENT = 1,
    LEAST_QUEUE_PERCENT = 3,
    MOST_STEPS = 64
};

void ps_path_cut(struct ps_path *path, size_t count)
{
    path->depth -= count;
    memmove(path->labels, path->labels + count, path->depth * sizeof *path->labels);
}

static void append(struct ps_path *path, uint32_t label)
{
    if (path->depth == PS_PATH_ROOM) {
        memmove(path->labels + 1, path->labels + 2, (PS_PATH_ROOM - 2) * sizeof label);
        path->depth--;
    }
    path->labels[path->depth++] = label;
}

static bool contains(const struct ps_path *path, uint32_t label)
{
    for (size_t i = 0; i < path->depth; i++)
        if (path->labels[i] == label)
            return true;
    return false;
}

// Any two of these functions share a stack, so their mean depths put them in order.
struct ps_path ps_why_common_path(const struct ps_stack_counts *counts, uint32_t thread)
{
    enum { DEPTH_SCALE = 1000 };
    const uint64_t all = ps_all_samples(ps_stack_counts_get(counts, thread, PS_NO_ID));
    struct ps_ranking ranking = {0};
    struct ps_function_key key;
    struct ps_function_count count;
    for (uint32_t id = 0; ps_stack_counts_next(counts, &id, &key, &count);) {
        const uint64_t samples = ps_all_samples(count);
        if (key.thread == thread && key.label != PS_NO_ID && samples > all / 2)
            ps_ranking_add(
                &ranking, (struct ps_ranked){DEPTH_SCALE * count.depths / samples, samples, .id = key.label});
    }
    ps_ranking_sort(&ranking);
    struct ps_path path = {0};
    for (size_t i = 0; i < ranking.count; i++) {
        append(&path, ranking.rows[i].id);
        path.percent = ps_percent(ranking.rows[i].count, all);
    }
    free(ranking.rows);
    return path;
}

// The path of a cause

static uint64_t usual_samples(const struct ps_why *why, uint32_t label)
{
    return ps_all_samples(ps_why_subject(&why->log->ordinary.counts, label));
}

// Returns the place of the function that best tells the cause's stacks from ordinary ones, or the path's
// depth. It is on nearly all of the former and on the fewest of the latter. Of equals, we take the call into
// rare code, or else the deepest.
static size_t telling_place(const struct ps_why *why, const struct ps_cause *cause)
{
    const struct ps_path *path = &cause->path;
    const uint64_t all = ps_all_samples(ps_why_subject(&cause->counts, PS_NO_ID));
    size_t best = path->depth;
    for (size_t i = 0; i < path->depth; i++) {
        const uint32_t label = path->labels[i];
        if (ps_percent(ps_all_samples(ps_why_subject(&cause->counts, label)), all) < NEARLY_ALL_PERCENT)
            continue;
        if (best == path->depth) {
            best = i;
            continue;
        }
        const uint64_t usual = usual_samples(why, label), least = usual_samples(why, path->labels[best]);
        const bool is_in_rare_code =
            usual_samples(why, PS_NO_ID) > 0 && ps_why_is_rare(why, path->labels[best]);
        const bool is_better = is_in_rare_code ? 2 * usual + 1 < least : usual <= least;
        if (is_better && ps_why_is_own(why, label))
            best = i;
    }
    return best;
}

// Ends the path at the first helper: a function that ordinary frames use more than the one at `telling`. What
// a helper calls tells nothing.
static void cut_helpers(const struct ps_why *why, struct ps_cause *cause, size_t telling)
{
    struct ps_path *path = &cause->path;
    const uint64_t least = usual_samples(why, path->labels[telling]);
    for (size_t i = telling + 1; i + 1 < path->depth; i++)
        if (!ps_why_is_rare(why, path->labels[i]) && usual_samples(why, path->labels[i]) > 2 * least &&
            !ps_why_is_rare(why, path->labels[path->depth - 1]))
            path->depth = i + 1;
    path->percent = ps_percent(ps_all_samples(ps_why_subject(&cause->counts, path->labels[path->depth - 1])),
                               ps_all_samples(ps_why_subject(&cause->counts, PS_NO_ID)));
}

void ps_why_find_path(const struct ps_why *why, struct ps_cause *cause)
{
    struct ps_path *path = &cause->path;
    *path = ps_why_common_path(&cause->counts, PS_SUBJECT_THREAD);
    size_t first = telling_place(why, cause);
    cause->function = first < path->depth ? path->labels[first] : PS_NO_ID;
    if (cause->key.kind == PS_CAUSE_NO_CPU) {
        // Where a thread lost its processor is chance, unless it is always the same rare place.
        const bool tells =
            cause->function != PS_NO_ID && ps_why_is_rare(why, cause->function) && cause->episode_count > 1;
        if (!tells) {
            cause->function = PS_NO_ID;
            path->depth = 0;
            return;
        }
    }
    if (cause->function == PS_NO_ID) {
        // The stacks have little in common, as when their outer ends are broken.
        cause->function = cause->key.labels[cause->key.kind == PS_CAUSE_WORK ? 0 : 3];
        *path = (struct ps_path){{cause->function}, 1, 100};
        return;
    }
    if (cause->key.kind == PS_CAUSE_WAIT) {
        // The call that waited is the one to name, unless it is a wrapper that ordinary frames use too.
        size_t last = path->depth - 1;
        while (last > first && !ps_why_is_own(why, path->labels[last]))
            last--;
        if (ps_why_is_rare(why, path->labels[last]))
            cause->function = path->labels[last];
    }
    if (cause->key.kind == PS_CAUSE_WORK)
        cut_helpers(why, cause, first);
    const bool own_after = first + 1 < path->depth && ps_why_is_own(why, path->labels[first + 1]);
    if (first > 0 && !own_after)
        first--;
    ps_path_cut(path, first);
}

// Steady time

static uint64_t running_in(const struct ps_why *why, uint32_t thread, uint32_t label)
{
    return ps_stack_counts_get(&why->log->ordinary.counts, thread, label).samples[PS_RUNNING];
}

// Ranks a function's callees in ordinary frames or, if `wants_callers`, its callers. Free the rows.
static struct ps_ranking rank_calls(const struct ps_why *why, uint32_t thread, uint32_t label,
                                    bool wants_callers)
{
    const struct ps_map *calls = why->log->ordinary.counts.calls;
    struct ps_ranking ranking = {0};
    for (uint32_t id = 0; calls && id < ps_map_count(calls); id++) {
        const struct ps_call_key *call = ps_map_key_struct(calls, id);
        const uint32_t other = wants_callers ? call->caller : call->callee;
        if (call->thread == thread && (wants_callers ? call->callee : call->caller) == label &&
            other != PS_NO_ID)
            ps_ranking_add(&ranking, (struct ps_ranked){0, *(const uint64_t *)ps_map_value(calls, id),
                                                        ps_label_table_text(why->log->labels, other), other});
    }
    ps_ranking_sort(&ranking);
    return ranking;
}

// Returns the callee or the caller that has at least `percent` of a function's samples, or PS_NO_ID.
static uint32_t main_call(const struct ps_why *why, uint32_t thread, uint32_t label, bool wants_caller,
                          double percent)
{
    const struct ps_ranking calls = rank_calls(why, thread, label, wants_caller);
    uint32_t found = PS_NO_ID;
    if (calls.count > 0 && ps_percent(calls.rows[0].count, running_in(why, thread, label)) >= percent)
        found = calls.rows[0].id;
    free(calls.rows);
    return found;
}

// Follows the subject's calls from the end of `path`, for as long as one callee has `percent` of the samples.
static void descend(const struct ps_why *why, struct ps_path *path, double percent)
{
    for (int step = 0; step < MOST_STEPS; step++) {
        const uint32_t last = path->depth ? path->labels[path->depth - 1] : PS_NO_ID;
        const uint32_t next = main_call(why, PS_SUBJECT_THREAD, last, false, percent);
        if (next == PS_NO_ID || contains(path, next))
            return;
        append(path, next);
    }
}

struct rows {
    struct ps_steady *items;
    size_t count, capacity;
};

static struct ps_steady *add_row(struct rows *rows, uint32_t thread, enum ps_activity activity,
                                 uint64_t samples)
{
    rows->items = ps_grow(rows->items, &rows->capacity, rows->count + 1, sizeof *rows->items);
    rows->items[rows->count] = (struct ps_steady){thread, activity, samples, {.percent = 100}};
    return &rows->items[rows->count++];
}

static int compare_rows(const void *left, const void *right)
{
    const struct ps_steady *a = left, *b = right;
    if (a->samples != b->samples)
        return PS_COMPARE(b->samples, a->samples);
    if (a->thread != b->thread)
        return PS_COMPARE(b->thread, a->thread);
    return memcmp(a->path.labels, b->path.labels, sizeof a->path.labels);
}

static struct ps_steady *finish_rows(struct rows *rows, size_t most, size_t *count)
{
    ps_sort(rows->items, rows->count, sizeof *rows->items, compare_rows);
    *count = PS_MIN(rows->count, most);
    return rows->items;
}

// Adds the subject's time in the queue and the places where it waits. If `of_all`, adds those of the threads
// that do not only wait.
static void add_waits(const struct ps_why *why, struct rows *rows, bool of_all)
{
    const struct ps_stack_counts *ordinary = &why->log->ordinary.counts;
    const struct ps_function_count subject = ps_why_subject(ordinary, PS_NO_ID);
    if (ps_percent(subject.samples[PS_QUEUED], ps_all_samples(subject)) >= LEAST_QUEUE_PERCENT)
        add_row(rows, PS_SUBJECT_THREAD, PS_QUEUED, subject.samples[PS_QUEUED]);
    for (uint32_t id = 0; ordinary->waits && id < ps_map_count(ordinary->waits); id++) {
        const struct ps_wait_site *site = ps_map_key_struct(ordinary->waits, id);
        const uint64_t samples = *(const uint64_t *)ps_map_value(ordinary->waits, id);
        const double percent =
            ps_percent(samples, ps_all_samples(ps_stack_counts_get(ordinary, site->thread, PS_NO_ID)));
        const bool is_wanted = site->thread == PS_SUBJECT_THREAD || (of_all && percent < NEARLY_ALL_PERCENT);
        if (!is_wanted || percent < LEAST_PART_PERCENT)
            continue;
        struct ps_path *path = &add_row(rows, site->thread, PS_WAITING, samples)->path;
        for (size_t i = 1; i < PS_COUNT(site->labels); i++)
            if (site->labels[i] != PS_NO_ID)
                append(path, site->labels[i]);
    }
}

// The parts of a frame are the callees of its main loop, which is where the calls first branch.
struct ps_steady *ps_why_frame_parts(const struct ps_why *why, size_t most, size_t *count)
{
    struct rows rows = {0};
    add_waits(why, &rows, false);
    struct ps_path trunk = {0};
    descend(why, &trunk, NEARLY_ALL_PERCENT);
    const uint32_t loop = trunk.depth ? trunk.labels[trunk.depth - 1] : PS_NO_ID;
    const struct ps_function_count subject = ps_why_subject(&why->log->ordinary.counts, PS_NO_ID);
    const uint64_t least = PS_MAX(ps_all_samples(subject) * LEAST_PART_PERCENT / 100, 1);
    const struct ps_ranking callees = rank_calls(why, PS_SUBJECT_THREAD, loop, false);
    for (size_t i = 0; i < callees.count && i < most && callees.rows[i].count >= least; i++) {
        struct ps_path *path = &add_row(&rows, PS_SUBJECT_THREAD, PS_RUNNING, callees.rows[i].count)->path;
        if (loop != PS_NO_ID && !ps_why_is_own(why, callees.rows[i].id))
            append(path, loop);
        append(path, callees.rows[i].id);
        descend(why, path, MOST_PERCENT);
    }
    free(callees.rows);
    const uint64_t in_loop =
        loop == PS_NO_ID ? 0 : ps_why_subject(&why->log->ordinary.counts, loop).leaf_samples;
    if (in_loop >= least) {
        ps_path_cut(&trunk, trunk.depth - PS_MIN(trunk.depth, 3));
        trunk.percent = 100;
        add_row(&rows, PS_SUBJECT_THREAD, PS_RUNNING, in_loop)->path = trunk;
    }
    return finish_rows(&rows, most, count);
}

struct ps_steady *ps_why_hot_paths(const struct ps_why *why, size_t most, size_t *count)
{
    enum { CALLERS = 2 };
    const struct ps_stack_counts *all = &why->log->ordinary.counts;
    struct rows rows = {0};
    struct ps_function_key key;
    struct ps_function_count function;
    for (uint32_t id = 0; ps_stack_counts_next(all, &id, &key, &function);) {
        const uint64_t whole = ps_all_samples(ps_stack_counts_get(all, key.thread, PS_NO_ID));
        if (ps_percent(function.leaf_samples, whole) >= LEAST_PART_PERCENT)
            append(&add_row(&rows, key.thread, PS_RUNNING, function.leaf_samples)->path, key.label);
    }
    finish_rows(&rows, most, count);
    for (size_t i = 0; i < *count; i++) {
        struct ps_path *path = &rows.items[i].path;
        for (int step = 0; step < CALLERS; step++) {
            const uint32_t caller = main_call(why, rows.items[i].thread, path->labels[0], true, MOST_PERCENT);
            if (caller == PS_NO_ID || contains(path, caller))
                break;
            memmove(path->labels + 1, path->labels, path->depth++ * sizeof caller);
            path->labels[0] = caller;
        }
    }
    return rows.items;
}

struct ps_steady *ps_why_blocked_paths(const struct ps_why *why, size_t most, size_t *count)
{
    struct rows rows = {0};
    add_waits(why, &rows, true);
    return finish_rows(&rows, most, count);
}
