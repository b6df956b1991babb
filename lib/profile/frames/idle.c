// Telling a stutter from a game that has nothing new to show, as in a menu or a pause.
//
// An idle loop goes on waking from the wait that paces it. A loop that polls for a job wakes too, but in
// another wait, or while another thread is much busier than usual.
#include "review.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/label.h"

#include <math.h>

// What the subject did at one tick.
enum step {
    UNSEEN,
    WORKS,
    STAYS, // in a wait that has not been broken since the tick before
    POLLS, // it has woken, and is in a wait that is not its loop's
    TURNS, // it has woken, and is in its loop's own wait; or it waits for the user
};

struct wait {
    bool is_for_user, is_sleep, is_loops_own;
};

struct ps_idle {
    const struct ps_frame_log *log;
    uint64_t ordinary_ticks;
    double pace_share;    // of the subject's commonest wait in ordinary frames
    struct ps_map *waits; // from a node of the call tree to a struct wait

    struct ps_buffer steps; // a byte for each tick

    // In the frame's own time.
    uint64_t ticks, open_waits; // the latter are those that another thread may end
    struct ps_map *busy_ticks;  // by thread
};

static struct ps_function_count usual(const struct ps_idle *idle, uint32_t thread, uint32_t label)
{
    return ps_call_tree_count(&idle->log->tree, PS_ORDINARY, thread, label);
}

struct ps_idle *ps_idle_create(const struct ps_frame_log *log)
{
    struct ps_idle *idle = ps_alloc(1, sizeof *idle);
    idle->log = log;
    idle->ordinary_ticks = ps_all_samples(usual(idle, PS_SUBJECT_THREAD, PS_NO_ID));
    idle->waits = ps_map_create(sizeof(struct wait));
    idle->busy_ticks = ps_map_create(sizeof(uint64_t));
    for (uint32_t id = 0; id < log->tree.node_count; id++)
        if (ps_call_tree_node(&log->tree, id)->thread == PS_SUBJECT_THREAD)
            idle->pace_share =
                fmax(idle->pace_share,
                     ps_ratio((double)ps_call_tree_usual_waits(&log->tree, id), idle->ordinary_ticks));
    return idle;
}

void ps_idle_destroy(struct ps_idle *idle)
{
    ps_map_destroy(idle->waits);
    ps_map_destroy(idle->busy_ticks);
    ps_buffer_free(&idle->steps);
    free(idle);
}

void ps_idle_clear(struct ps_idle *idle)
{
    idle->steps.length = idle->ticks = idle->open_waits = 0;
    ps_map_clear(idle->busy_ticks);
}

// Says whether the name of one of a wait's last two functions holds one of the `words`.
static bool calls(const struct ps_idle *idle, const struct ps_short_stack *stack, const char *const *words)
{
    for (uint32_t i = stack->depth - PS_MIN(stack->depth, 2); i < stack->depth; i++) {
        const struct ps_text name =
            ps_label_parse(ps_label_table_text(idle->log->labels, stack->labels[i])).name;
        for (const char *const *word = words; *word; word++)
            if (ps_text_find(name, *word))
                return true;
    }
    return false;
}

// A wait is the loop's own if ordinary frames spend some time in it, unless it is for input or output. So is
// a sleep that the loop makes by itself in place of a frame, as in `if (paused) Sleep(10)`.
static struct wait describe_wait(const struct ps_idle *idle, const struct ps_logged_sample *sample)
{
    enum { LEAST_PERCENT = 5, LOOP_PERCENT = 99 };
    static const char *const for_user[] = {"GetMessage", "WaitMessage",    "XNextEvent",
                                           "WaitEvent",  "wait_for_event", NULL};
    static const char *const sleeps[] = {"sleep", "Sleep", "Delay", NULL};
    const struct ps_short_stack *stack = &sample->stack;
    struct wait wait = {calls(idle, stack, for_user), calls(idle, stack, sleeps), false};
    const uint64_t samples =
        ps_call_tree_usual_waits(&idle->log->tree, ps_call_tree_find(&idle->log->tree, stack));
    if (ps_percent(samples, idle->ordinary_ticks) >= LEAST_PERCENT) {
        wait.is_loops_own = wait.is_sleep || sample->activity == PS_WAITING;
    } else if (wait.is_sleep && ps_own_depth(stack) > 0) {
        const struct ps_function_count caller =
            usual(idle, PS_SUBJECT_THREAD, stack->labels[ps_own_depth(stack) - 1]);
        wait.is_loops_own = ps_percent(ps_all_samples(caller), idle->ordinary_ticks) >= LOOP_PERCENT;
    }
    return wait;
}

static struct wait wait_of(const struct ps_idle *idle, const struct ps_logged_sample *sample)
{
    const uint32_t node = ps_call_tree_find(&idle->log->tree, &sample->stack);
    bool is_new;
    const uint32_t id = ps_map_add(idle->waits, PS_KEY(node), &is_new);
    struct wait *wait = ps_map_value(idle->waits, id);
    if (is_new || node == PS_NO_ID)
        *wait = describe_wait(idle, sample);
    return *wait;
}

void ps_idle_add_tick(struct ps_idle *idle, const struct ps_replay *replay, bool is_in_frame)
{
    enum step step = replay->subject ? WORKS : UNSEEN;
    if (replay->subject && ps_is_waiting(replay->subject)) {
        const struct wait wait = wait_of(idle, replay->subject);
        const bool has_woken = replay->subject->has_run ||
                               (idle->steps.length > 0 && idle->steps.bytes[idle->steps.length - 1] == WORKS);
        if (wait.is_for_user || (wait.is_loops_own && (wait.is_sleep ? has_woken : replay->subject->has_run)))
            step = TURNS;
        else
            step = has_woken ? POLLS : STAYS;
        idle->open_waits += is_in_frame && !wait.is_sleep && !wait.is_for_user;
    }
    ps_buffer_add_byte(&idle->steps, (char)step);
    idle->ticks += is_in_frame;
    for (size_t i = 0; is_in_frame && i < replay->count; i++)
        if (&replay->samples[i] != replay->subject && !ps_is_waiting(&replay->samples[i]))
            ++*(uint64_t *)ps_map_at(idle->busy_ticks, PS_KEY(replay->samples[i].stack.thread));
}

// Says whether the subject may be waiting for another thread: for any that is busy if it does not just sleep,
// and otherwise for one that is much busier than usual.
static bool has_busy_thread(const struct ps_idle *idle)
{
    enum { BUSY_PERCENT = 40, VERY_BUSY_PERCENT = 66, LEAST_RISE = 30 };
    for (uint32_t id = 0; id < ps_map_count(idle->busy_ticks); id++) {
        const uint32_t thread = *(const uint32_t *)ps_map_key_struct(idle->busy_ticks, id);
        const double percent = ps_percent(*(const uint64_t *)ps_map_value(idle->busy_ticks, id), idle->ticks);
        const double before =
            ps_percent(ps_active_samples(usual(idle, thread, PS_NO_ID)), idle->ordinary_ticks);
        if (idle->open_waits > idle->ticks / 2
                ? percent > BUSY_PERCENT
                : percent > VERY_BUSY_PERCENT && percent >= before + LEAST_RISE)
            return true;
    }
    return false;
}

// Returns the longest part of `ticks` in which no step is `least` or above.
static struct ps_stretch longest_without(const struct ps_idle *idle, struct ps_stretch ticks, enum step least)
{
    struct ps_stretch longest = {ticks.first, 0};
    for (size_t i = ticks.first, first = i; i < ticks.first + ticks.length; i++) {
        if (idle->steps.bytes[i] >= (char)least)
            first = i + 1;
        else if (i + 1 - first > longest.length)
            longest = (struct ps_stretch){first, i + 1 - first};
    }
    return longest;
}

static double percent_working(const struct ps_idle *idle, struct ps_stretch ticks)
{
    size_t working = 0;
    for (size_t i = ticks.first; i < ticks.first + ticks.length; i++)
        working += idle->steps.bytes[i] == WORKS;
    return ps_percent(working, ticks.length);
}

struct ps_stretch ps_idle_find_standstill(const struct ps_idle *idle, struct ps_stretch work, uint64_t us,
                                          double ordinary_us)
{
    enum { LITTLE_WORK_PERCENT = 35 };
    const double working = percent_working(idle, work);
    const double usual_working =
        ps_percent(ps_active_samples(usual(idle, PS_SUBJECT_THREAD, PS_NO_ID)), idle->ordinary_ticks);
    if (has_busy_thread(idle) || (us < PS_PAUSE_US && working > usual_working + LITTLE_WORK_PERCENT))
        return work;
    // A pause may have a loop of its own. Polling for so long, while no thread works, is taken for that.
    const bool may_be_paused = us >= PS_PAUSE_US && working < LITTLE_WORK_PERCENT;
    const struct ps_stretch still = longest_without(idle, work, may_be_paused ? POLLS : TURNS);
    // A loop that seldom waits is seldom seen to turn, and the longer the frame, the longer chance can hide
    // it.
    const double tick_us = ps_ratio((double)us, work.length);
    const double unseen_us =
        fmax(ordinary_us, tick_us * log2((double)work.length) / fmax(idle->pace_share, 0.25));
    if (still.length <= work.length / 2 && (double)still.length * tick_us <= unseen_us)
        return (struct ps_stretch){work.first, 0};
    // A stutter's frame has its ordinary part too, and may take in the few frames that were queued.
    const double rest_us = (double)(work.length - still.length) * tick_us;
    return rest_us > (PS_MOST_LAG_FRAMES + 1) * idle->log->ordinary_us + 2 * tick_us ? still : work;
}
