// A frame's lost time is shared among its parts in proportion to their extra time. If a frame of 16 ms, with
// 12 ms to spare, meets 60 ms of work and a wait of 30 ms, it loses 78 ms: 52 to the work and 26 to the wait.
//
// Each part is known by the end of its critical path. One frame has few samples, so at first only
// parts that are much alike are put together. Those groups have enough samples to be compared,
// and likeness.c joins them.
#include "causes.h"

#include "critical_path.h"
#include "likeness.h"
#include "places.h"
#include "rhythm.h"

#include "profstream/base/alloc.h"

#include <math.h>

enum { MOST_GROUPS = 512, MOST_GROUP_NODES = 1024, MOST_ROUNDS = 3 };

struct search {
    struct ps_why *why;
    struct ps_parts parts;
    struct ps_critical_path *critical_path;
    size_t bytes; // that the groups' trees take
    bool is_full;
    struct ps_error *error;
};

static void learn_frame(void *context, const struct ps_logged_frame *frame)
{
    struct search *search = context;
    ps_parts_split(&search->parts, frame, true);
    for (uint32_t part = 0; part < search->parts.count; part++)
        ps_critical_path_learn(search->critical_path, &search->parts, part);
}

static void add_step(struct ps_cause *cause, const struct ps_frame_step *step, double us)
{
    ps_call_tree_add(&cause->tree, &step->subject->stack, PS_SLOW, step->subject->activity, 1, us);
    if (step->culprit || cause->evidence == PS_EVIDENCE_NONE)
        ps_outside_sum_add(&cause->outside, step->culprit ? step->culprit : step->subject);
    if (step->culprit) {
        struct ps_short_stack stack = step->culprit->stack;
        stack.thread = PS_CULPRIT_THREAD;
        ps_call_tree_add(&cause->tree, &stack, PS_SLOW, step->culprit->activity, 1, us);
    }
    for (const struct ps_logged_sample *sample = step->first; sample < step->end; sample++)
        cause->others_active += sample != step->subject && !ps_is_waiting(sample);
}

// Returns a cause that has one part of one frame. Each of its extra microseconds lost `scale` of one.
static struct ps_cause cause_of(struct search *search, uint32_t index, double scale)
{
    struct ps_parts *parts = &search->parts;
    const struct ps_part *part = &parts->items[index];
    const struct ps_video_frame *video = &parts->frame->video;
    const double us = part->extra * parts->sample_us;
    struct ps_cause cause = {.kind = part->kind,
                             .key = part->key,
                             .frames = 1,
                             .least_us = us,
                             .most_us = us,
                             .lost_us = us * scale,
                             .extra_us = us,
                             .extra_samples = part->extra,
                             .episodes = ps_alloc(1, sizeof *cause.episodes),
                             .episode_count = 1,
                             .tree.most_nodes = MOST_GROUP_NODES,
                             .spins = part->spins,
                             .thread = PS_SUBJECT_THREAD,
                             .via = PS_NO_ID};
    cause.episodes[0] = (struct ps_episode){video->number, video->start_us, video->number, video->capture};
    ps_critical_path_follow(search->critical_path, parts, index, &cause);
    for (size_t i = 0; i < parts->step_count; i++)
        if (parts->steps[i].part == index)
            add_step(&cause, &parts->steps[i], parts->sample_us);
    cause.deep_key = ps_cause_deep_key(search->why, &cause);
    return cause;
}

// Takes over `cause`, and returns its group's index. Once there are many groups it takes less to join one.
static size_t add_to_group(struct search *search, struct ps_cause *cause)
{
    struct ps_why *why = search->why;
    const bool is_crowded = why->cause_count >= MOST_GROUPS / 2;
    size_t id = 0;
    while (id < why->cause_count && !ps_causes_match(why, &why->causes[id], cause, is_crowded))
        id++;
    if (id == why->cause_count && id < MOST_GROUPS) {
        search->bytes += ps_call_tree_bytes(&cause->tree);
        why->causes[why->cause_count++] = *cause;
        return id;
    }
    if (id < MOST_GROUPS) {
        search->bytes -= ps_call_tree_bytes(&why->causes[id].tree);
        ps_cause_merge(&why->causes[id], cause);
        search->bytes += ps_call_tree_bytes(&why->causes[id].tree);
    }
    ps_cause_free(cause);
    return id;
}

static void explain_frame(void *context, const struct ps_logged_frame *frame)
{
    struct search *search = context;
    struct ps_why *why = search->why;
    const struct ps_parts *parts = &search->parts;
    ps_parts_split(&search->parts, frame, false);
    const double lost_us = fmax((double)frame->video.us - why->log->ordinary_us, 0);
    why->slow_samples += frame->subject_samples;
    why->lost_us += lost_us;
    why->unseen_us += fmin(lost_us, fmax((double)frame->video.us - parts->seen_us, 0));
    why->worst_us = fmax(why->worst_us, (double)frame->video.us);
    double extra_us = 0;
    for (uint32_t i = 0; i < parts->count; i++)
        extra_us += parts->items[i].extra * parts->sample_us;
    // Parts that come to less than half of the loss get only their own time.
    const double scale = extra_us > lost_us / 2 ? lost_us / extra_us : 1;
    for (uint32_t i = 0; i < parts->count && !search->is_full; i++) {
        if (parts->items[i].extra <= 0)
            continue;
        struct ps_cause cause = cause_of(search, i, scale);
        struct ps_blame blame = {frame->video, .lost_us = cause.lost_us};
        blame.cause = add_to_group(search, &cause);
        ps_spool_add(&why->blames, 0, PS_KEY(blame));
        search->is_full = !ps_label_table_check(why->log->labels, search->bytes, search->error);
    }
}

// From groups to causes. A group's place in `causes` stays its own until the end, and `ranks` says
// where it went.

static void move_group(struct ps_why *why, uint32_t from, uint32_t to)
{
    for (size_t id = 0; id < why->cause_count; id++)
        if (why->ranks[id] == from)
            why->ranks[id] = to;
    ps_cause_free(&why->causes[from]);
    why->causes[from] = (struct ps_cause){0};
}

static int compare_groups(const void *left, const void *right)
{
    const struct ps_cause *a = *(struct ps_cause *const *)left, *b = *(struct ps_cause *const *)right;
    return a->lost_us != b->lost_us ? PS_COMPARE(b->lost_us, a->lost_us) : PS_COMPARE(a, b);
}

// Fills `order` with the groups that are left, worst first, and returns their number.
static size_t sort_groups(const struct ps_why *why, struct ps_cause *order[MOST_GROUPS])
{
    size_t count = 0;
    for (size_t id = 0; id < why->cause_count; id++)
        if (why->causes[id].frames > 0)
            order[count++] = &why->causes[id];
    ps_sort(order, count, sizeof(struct ps_cause *), compare_groups);
    return count;
}

// Says whether any were joined.
static bool join_groups(struct ps_why *why, enum ps_likeness likeness)
{
    struct ps_cause *order[MOST_GROUPS];
    const size_t count = sort_groups(why, order);
    bool has_joined = false;
    for (size_t small = 1; small < count; small++)
        for (size_t large = 0; large < small && order[small]->frames > 0; large++)
            if (order[large]->frames > 0 && ps_causes_are_one(why, order[large], order[small], likeness)) {
                ps_cause_merge(order[large], order[small]);
                has_joined = true;
                move_group(why, (uint32_t)(order[small] - why->causes),
                           (uint32_t)(order[large] - why->causes));
            }
    return has_joined;
}

// Says whether what looked like work is rather a lack of CPU in one place: the thread hardly ran there, or it
// mostly queued while the program's other threads were much busier than usual.
static bool is_starved(const struct ps_why *why, const struct ps_cause *cause)
{
    enum { MOSTLY_PERCENT = 66, NEARLY_ALL_PERCENT = 95, MORE_CPUS = 2 };
    const struct ps_function_count count = ps_cause_count(cause, PS_SUBJECT_THREAD, PS_NO_ID);
    const double percent = ps_percent(count.samples[PS_QUEUED], ps_all_samples(count));
    if (cause->kind != PS_CAUSE_WORK || percent <= MOSTLY_PERCENT)
        return false;
    const struct ps_rivals rivals = ps_cause_rivals(why, cause);
    return percent > NEARLY_ALL_PERCENT || rivals.then >= rivals.usual + MORE_CPUS;
}

// Any slow frame has samples somewhere, and by chance they are most often where ordinary frames have theirs.
// So a cause must have more samples for each frame than those have. One hiccup of the machine can put a few
// in a row in the same place, and so a few count as one.
static bool is_proven(const struct ps_why *why, const struct ps_cause *cause)
{
    enum { FEW_SAMPLES = 3 };
    const double looks = 1e6; // in a frame: so many that only the rate of samples matters
    // A stall has been told from chance already, and so has a wait for another thread.
    if (cause->key == PS_NO_ID || cause->evidence != PS_EVIDENCE_NONE || !why->log->has_frames)
        return cause->extra_samples >= FEW_SAMPLES;
    const double samples = (double)ps_all_samples(ps_cause_count(cause, PS_SUBJECT_THREAD, PS_NO_ID));
    const double frames = (double)cause->frames, ordinary = (double)PS_MAX(why->log->ordinary.frames, 1000);
    const double usual = (samples - cause->extra_samples) / frames * ordinary;
    return cause->extra_samples > FEW_SAMPLES &&
           ps_stands_out((struct ps_share){samples / FEW_SAMPLES, frames * looks},
                         (struct ps_share){usual / FEW_SAMPLES, ordinary * looks});
}

static void rank_causes(struct ps_why *why)
{
    for (uint32_t id = 0; id < why->cause_count; id++)
        if (why->causes[id].frames > 0 && !is_proven(why, &why->causes[id]))
            move_group(why, id, PS_NO_ID);
    struct ps_cause *order[MOST_GROUPS];
    const size_t count = sort_groups(why, order);
    struct ps_cause *causes = ps_alloc(count + 1, sizeof *causes);
    uint32_t ranks[MOST_GROUPS] = {0};
    for (uint32_t rank = 0; rank < count; rank++) {
        causes[rank] = *order[rank];
        ranks[order[rank] - why->causes] = rank;
    }
    for (size_t id = 0; id < why->cause_count; id++)
        why->ranks[id] = why->ranks[id] == PS_NO_ID ? PS_NO_ID : ranks[why->ranks[id]];
    free(why->causes);
    why->causes = causes;
    why->cause_count = count;
}

bool ps_why_next_blame(struct ps_why *why, struct ps_blame *blame)
{
    while (ps_spool_next_into(&why->blames, blame, sizeof *blame))
        if (blame->cause < MOST_GROUPS && why->ranks[blame->cause] != PS_NO_ID) {
            blame->cause = why->ranks[blame->cause];
            return true;
        }
    return false;
}

// Two parts of one frame may have come to be one cause.
static void count_frames(struct ps_why *why)
{
    uint64_t last_ends[MOST_GROUPS] = {0};
    ps_spool_rewind(&why->blames);
    for (struct ps_blame blame; ps_why_next_blame(why, &blame); last_ends[blame.cause] = blame.frame.end)
        why->causes[blame.cause].frames -= last_ends[blame.cause] == blame.frame.end;
}

static void finish_causes(struct ps_why *why)
{
    why->ranks = ps_alloc(MOST_GROUPS, sizeof *why->ranks);
    for (uint32_t id = 0; id < MOST_GROUPS; id++)
        why->ranks[id] = id;
    // A group that has grown may have closed the gap to another.
    for (int round = 0, joins = 1; round < MOST_ROUNDS && joins > 0; round++) {
        joins = 0;
        for (enum ps_likeness likeness = 0; likeness < PS_LIKENESSES; likeness++)
            joins += join_groups(why, likeness);
    }
    rank_causes(why);
    count_frames(why);
    why->unexplained_us = why->lost_us;
    for (struct ps_cause *cause = why->causes; cause < why->causes + why->cause_count; cause++) {
        if (is_starved(why, cause))
            cause->kind = PS_CAUSE_NO_CPU;
        ps_cause_find_places(why, cause);
        cause->rhythm = ps_cause_rhythm(why, cause);
        why->unexplained_us -= fmin(why->unexplained_us, cause->lost_us);
    }
}

bool ps_why_find_causes(struct ps_why *why, struct ps_error *error)
{
    struct search search = {why, ps_parts_start(why), ps_critical_path_create(why), .error = error};
    why->causes = ps_alloc(MOST_GROUPS, sizeof *why->causes);
    const bool ok = ps_frame_log_visit_slow(why->log, learn_frame, &search, error) &&
                    ps_frame_log_visit_slow(why->log, explain_frame, &search, error) && !search.is_full;
    ps_parts_end(&search.parts);
    ps_critical_path_destroy(search.critical_path);
    if (ok)
        finish_causes(why);
    return ok && ps_spool_check(&why->blames, error);
}

void ps_why_free_causes(struct ps_why *why)
{
    for (size_t i = 0; i < why->cause_count; i++)
        ps_cause_free(&why->causes[i]);
    free(why->causes);
    free(why->ranks);
    ps_spool_free(&why->blames);
}
