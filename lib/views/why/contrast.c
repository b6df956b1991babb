// Counting two sets of ticks in a call tree, and finding the paths that tell them apart.
#include "contrast.h"

#include "purposes.h"

#include "profstream/base/alloc.h"

#include <math.h>

bool ps_contrast_next(struct ps_replay *replay, const struct ps_tick_range *stretch)
{
    enum { ENOUGH_TICKS = 2000 };
    // An even stride could keep step with the frames.
    const uint64_t stride = (stretch->end - stretch->first) / ENOUGH_TICKS;
    const uint64_t skipped = stride > 1 ? ps_hash(PS_KEY(replay->next)) % stride : 0;
    return ps_replay_next(replay, PS_MAX(replay->next + skipped, stretch->first), stretch->end);
}

bool ps_why_is_working(const struct ps_why *why, const struct ps_logged_sample *sample)
{
    // One that has been woken is still in its sleep until it gets a processor.
    return sample->activity != PS_WAITING &&
           ps_why_purpose(why, sample->stack.labels[sample->stack.depth - 1]) != PS_PURPOSE_SLEEP;
}

void ps_contrast_add(struct ps_contrast *contrast, const struct ps_why *why, const struct ps_replay *replay,
                     enum ps_frame_sort sort)
{
    contrast->ticks[sort]++;
    for (const struct ps_logged_sample *sample = replay->samples; sample < replay->samples + replay->count;
         sample++) {
        struct ps_short_stack stack = sample->stack;
        stack.thread = sample == replay->subject ? PS_SUBJECT_THREAD : PS_OTHER_THREADS;
        if (sample == replay->subject || ps_why_is_working(why, sample))
            ps_call_tree_add(&contrast->tree, &stack, sort, sample->activity, 1, 0);
    }
}

// The samples of a node or a function, in each sort of tick.
struct tally {
    double in[PS_FRAME_SORTS];
    bool is_pooled; // several threads can be there at one tick
};

static struct tally of_node(const struct ps_contrast *contrast, uint32_t id)
{
    const struct ps_call_node *node = ps_call_tree_node(&contrast->tree, id);
    return (struct tally){
        {(double)ps_node_samples(node, PS_ORDINARY), (double)ps_node_samples(node, PS_SLOW)},
        node->thread != PS_SUBJECT_THREAD};
}

// The same for a node's function, from all its callers.
static struct tally of_function(const struct ps_contrast *contrast, uint32_t id)
{
    const struct ps_call_function *function =
        ps_call_tree_function(&contrast->tree, ps_call_tree_node(&contrast->tree, id)->function);
    return (struct tally){
        {(double)ps_all_samples(function->in[PS_ORDINARY]), (double)ps_all_samples(function->in[PS_SLOW])},
        function->thread != PS_SUBJECT_THREAD};
}

// Returns the samples in the slow ticks beyond what the others predict, if slow frames are `ratio` times as
// long. A ratio of 1 compares shares of time.
static double excess(const struct ps_contrast *contrast, struct tally tally, double ratio)
{
    return tally.in[PS_SLOW] - ps_ratio(tally.in[PS_ORDINARY], contrast->ticks[PS_ORDINARY]) *
                                   (double)contrast->ticks[PS_SLOW] / ratio;
}

static bool stands_out(const struct ps_contrast *contrast, struct tally tally, double ratio)
{
    const double looks = tally.is_pooled ? 1 + ps_ratio(tally.in[PS_SLOW], contrast->ticks[PS_SLOW]) : 1;
    return ps_stands_out(
        (struct ps_share){tally.in[PS_SLOW], looks * (double)contrast->ticks[PS_SLOW]},
        (struct ps_share){tally.in[PS_ORDINARY], looks * ratio * (double)contrast->ticks[PS_ORDINARY]});
}

static void add_part(const struct ps_contrast *contrast, const struct ps_why *why, uint32_t id,
                     double percent, struct ps_trend *trend)
{
    const struct ps_call_node *node = ps_call_tree_node(&contrast->tree, id);
    const uint64_t waits = node->samples[PS_SLOW][PS_BLOCKED] + node->samples[PS_SLOW][PS_WAITING];
    struct ps_trend_part *part = &trend->parts[trend->part_count++];
    *part = (struct ps_trend_part){
        ps_why_node_path(&contrast->tree, id, 4), ps_why_node_purpose(why, &contrast->tree, id),
        2 * waits > ps_node_samples(node, PS_SLOW), node->thread != PS_SUBJECT_THREAD};
    part->path.percent = fmin(percent, 100);
}

// Returns the deepest node whose function stands out with at least `least` extra samples, or PS_NO_ID. It
// takes the callee with the most at each step.
static uint32_t descend(const struct ps_contrast *contrast, uint32_t thread, double ratio, double least)
{
    uint32_t found = PS_NO_ID;
    for (uint32_t id = ps_call_tree_root(&contrast->tree, thread); id != PS_NO_ID;) {
        uint32_t child = ps_call_tree_node(&contrast->tree, id)->first_child;
        for (id = child; child != PS_NO_ID; child = ps_call_tree_node(&contrast->tree, child)->next_sibling)
            if (excess(contrast, of_node(contrast, child), ratio) >
                excess(contrast, of_node(contrast, id), ratio))
                id = child;
        if (id != PS_NO_ID && excess(contrast, of_function(contrast, id), ratio) >= least &&
            stands_out(contrast, of_function(contrast, id), ratio))
            found = id;
    }
    return found;
}

static struct tally of_queue(const struct ps_contrast *contrast, uint32_t label)
{
    struct tally tally = {0};
    for (enum ps_frame_sort sort = 0; sort < PS_FRAME_SORTS; sort++)
        tally.in[sort] =
            (double)ps_call_tree_count(&contrast->tree, sort, PS_SUBJECT_THREAD, label).samples[PS_QUEUED];
    return tally;
}

void ps_contrast_find_growth(const struct ps_contrast *contrast, const struct ps_why *why, double ratio,
                             struct ps_trend *trend)
{
    const double all = (double)contrast->ticks[PS_SLOW] * (1 - 1 / ratio);
    uint32_t id = descend(contrast, PS_SUBJECT_THREAD, ratio, all / 3);
    const struct ps_call_node *node = id == PS_NO_ID ? NULL : ps_call_tree_node(&contrast->tree, id);
    const bool is_larger_share = node && stands_out(contrast, of_function(contrast, id), 1);
    // A function that is on nearly every stack grows with the frame, whatever the cause.
    const bool is_telling = is_larger_share || (node && node->first_child == PS_NO_ID);
    const double unqueued = is_telling ? excess(contrast, of_function(contrast, id), ratio) -
                                             excess(contrast, of_queue(contrast, node->label), ratio)
                                       : 0;
    const struct tally queue = of_queue(contrast, PS_NO_ID);
    const bool is_work =
        is_larger_share && 4 * node->samples[PS_SLOW][PS_RUNNING] > ps_node_samples(node, PS_SLOW);
    trend->lacks_cpu = !is_work && stands_out(contrast, queue, ratio) && unqueued < all / 3 &&
                       excess(contrast, queue, ratio) > all / 3;
    if (!is_telling || trend->lacks_cpu)
        return;
    add_part(contrast, why, id, 100 * excess(contrast, of_function(contrast, id), ratio) / all, trend);
    trend->keeps_share = !is_larger_share;
    id = trend->parts[0].is_waiting ? descend(contrast, PS_OTHER_THREADS, 1, all / 2 / ratio) : PS_NO_ID;
    if (id != PS_NO_ID)
        add_part(contrast, why, id, 100, trend);
}

// Returns the samples that end in a node, less their usual share.
static double self_excess(const struct ps_contrast *contrast, uint32_t id, bool is_start_up)
{
    struct tally self = {0};
    for (enum ps_frame_sort sort = 0; sort < PS_FRAME_SORTS; sort++)
        for (enum ps_activity activity = 0; activity < (is_start_up ? PS_ACTIVITIES : PS_WAITING); activity++)
            self.in[sort] += (double)ps_call_tree_self(&contrast->tree, id, sort, activity);
    const bool is_all_lost =
        is_start_up && ps_call_tree_node(&contrast->tree, id)->thread == PS_SUBJECT_THREAD;
    return is_all_lost ? self.in[PS_SLOW] : excess(contrast, self, 1);
}

// Keeps the largest parts, in order.
static void offer_part(const struct ps_contrast *contrast, const struct ps_why *why, uint32_t id,
                       double samples, struct ps_trend *trend)
{
    const double percent = 100 * ps_ratio(samples, contrast->ticks[PS_SLOW]);
    if (trend->part_count == PS_TREND_PARTS && percent <= trend->parts[PS_TREND_PARTS - 1].path.percent)
        return;
    trend->part_count = PS_MIN(trend->part_count, PS_TREND_PARTS - 1);
    add_part(contrast, why, id, percent, trend);
    for (struct ps_trend_part *part = &trend->parts[trend->part_count - 1];
         part > trend->parts && part->path.percent > part[-1].path.percent; part--) {
        const struct ps_trend_part above = part[-1];
        part[-1] = *part;
        *part = above;
    }
}

// What has one purpose is one part, under its largest node. The rest rises towards the root until it is large
// enough to be a part.
void ps_contrast_find_parts(const struct ps_contrast *contrast, const struct ps_why *why, bool is_start_up,
                            struct ps_trend *trend)
{
    enum { LEAST_PERCENT = 10 };
    const struct ps_call_tree *tree = &contrast->tree;
    const double least = (double)contrast->ticks[PS_SLOW] * LEAST_PERCENT / 100;
    struct {
        double samples, most;
        uint32_t node;
    } groups[PS_PURPOSES] = {0};
    double *rest = ps_alloc((size_t)tree->node_count + 1, sizeof *rest);
    for (uint32_t id = tree->node_count; id-- > 0;) {
        const uint32_t parent = ps_call_tree_node(tree, id)->parent;
        const enum ps_purpose purpose = ps_why_node_purpose(why, tree, id);
        const double self = fmax(self_excess(contrast, id, is_start_up), 0);
        if (parent == PS_NO_ID || (purpose == PS_PURPOSE_SLEEP && !is_start_up))
            continue;
        *(purpose ? &groups[purpose].samples : &rest[id]) += self;
        if (self > groups[purpose].most) {
            groups[purpose].most = self;
            groups[purpose].node = id;
        }
        if (rest[id] >= least && ((is_start_up && ps_call_tree_node(tree, id)->thread == PS_SUBJECT_THREAD) ||
                                  stands_out(contrast, of_node(contrast, id), 1)))
            offer_part(contrast, why, id, rest[id], trend);
        else
            rest[parent] += rest[id];
    }
    for (enum ps_purpose purpose = PS_PURPOSE_NONE + 1; purpose < PS_PURPOSES; purpose++)
        if (groups[purpose].samples >= least / 2 && groups[purpose].most > 0)
            offer_part(contrast, why, groups[purpose].node, groups[purpose].samples, trend);
    free(rest);
}
