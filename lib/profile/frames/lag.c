// Lining a slow frame up with its work.
//
// A frame waits in a queue before another thread presents it, or the display shows it. So its ticks move back
// until they cover as much as they can of the function that grew most. The queue also hides the start of a
// stutter, for as long as it has frames left, so the ticks then take in the start of that function too.
#include "review.h"

#include "profstream/base/alloc.h"

#include <math.h>

enum { MOST_DEPTH = 256 };

struct ps_lag {
    const struct ps_call_tree *tree;
    struct ps_buffer labels; // of the subject's stacks, one after another
    size_t *ends;            // by tick, after a leading 0
    size_t tick_count, end_capacity;
    int32_t *ticks; // by label: those in the stretch that is being tried
};

struct growth {
    uint32_t label;
    double ticks; // beyond its usual share
};

struct ps_lag *ps_lag_create(const struct ps_frame_log *log)
{
    struct ps_lag *lag = ps_alloc(1, sizeof *lag);
    lag->tree = &log->tree;
    lag->ticks = ps_alloc((size_t)ps_label_table_count(log->labels) + 1, sizeof *lag->ticks);
    return lag;
}

void ps_lag_destroy(struct ps_lag *lag)
{
    ps_buffer_free(&lag->labels);
    free(lag->ends);
    free(lag->ticks);
    free(lag);
}

void ps_lag_clear(struct ps_lag *lag)
{
    lag->labels.length = lag->tick_count = 0;
}

void ps_lag_add_tick(struct ps_lag *lag, const struct ps_replay *replay)
{
    const struct ps_short_stack *stack = replay->subject ? &replay->subject->stack : NULL;
    if (stack)
        ps_buffer_add(&lag->labels, (struct ps_text){(const char *)stack->labels,
                                                     PS_MIN(stack->depth, MOST_DEPTH) * sizeof(uint32_t)});
    lag->ends = ps_grow(lag->ends, &lag->end_capacity, lag->tick_count + 2, sizeof *lag->ends);
    lag->ends[0] = 0;
    lag->ends[++lag->tick_count] = lag->labels.length / sizeof(uint32_t);
}

static uint32_t label_at(const struct ps_lag *lag, size_t index)
{
    return ((const uint32_t *)(const void *)lag->labels.bytes)[index];
}

static double usual_share(const struct ps_lag *lag, uint32_t label)
{
    return ps_ratio(
        (double)ps_all_samples(ps_call_tree_count(lag->tree, PS_ORDINARY, PS_SUBJECT_THREAD, label)),
        ps_all_samples(ps_call_tree_count(lag->tree, PS_ORDINARY, PS_SUBJECT_THREAD, PS_NO_ID)));
}

// Takes a tick into a stretch of `length` ticks. Returns which of its functions has then grown most.
static struct growth take_in(const struct ps_lag *lag, size_t tick, size_t length)
{
    struct growth most = {PS_NO_ID, 0};
    for (size_t i = lag->ends[tick]; i < lag->ends[tick + 1]; i++) {
        const uint32_t label = label_at(lag, i);
        const double ticks = ++lag->ticks[label] - (double)length * usual_share(lag, label);
        if (ticks > most.ticks)
            most = (struct growth){label, ticks};
    }
    return most;
}

static void take_out(const struct ps_lag *lag, size_t tick)
{
    for (size_t i = lag->ends[tick]; i < lag->ends[tick + 1]; i++)
        lag->ticks[label_at(lag, i)]--;
}

static bool shows(const struct ps_lag *lag, size_t tick, uint32_t label)
{
    for (size_t i = lag->ends[tick]; i < lag->ends[tick + 1]; i++)
        if (label_at(lag, i) == label)
            return true;
    return false;
}

struct ps_stretch ps_lag_find_work(struct ps_lag *lag, struct ps_stretch frame)
{
    // Some function always has a sample or two more than its share.
    const double least = fmax(2, (double)frame.length / 4);
    struct ps_stretch work = frame;
    struct growth best = {PS_NO_ID, 0};
    for (size_t first = frame.first + frame.length; first-- > 0;) {
        if (first < frame.first)
            take_out(lag, first + frame.length);
        const struct growth growth = take_in(lag, first, frame.length);
        if (growth.ticks > least && growth.ticks > best.ticks + (first < frame.first ? 0.5 : 0)) {
            best = growth;
            work.first = PS_MIN(first, frame.first);
        }
    }
    for (size_t tick = 0; tick < frame.length; tick++)
        take_out(lag, tick);
    // A common function may just as well fill the ordinary frames before.
    if (best.label == PS_NO_ID || usual_share(lag, best.label) > 0.1)
        return work;
    for (; work.first > 0 && shows(lag, work.first, best.label) && shows(lag, work.first - 1, best.label);
         work.first--)
        work.length++;
    return work;
}
