// Finding stalls without frames: the subject's loop stays in one call far longer than it usually does.
//
// A stay is a run of ticks with one function on the stack. The first pass measures all stays, which gives
// each function a limit: three times its usual stay, and at least 50 ms. The second lists the stays that
// reach it. A long stay is a stall only if one of its callers is a loop that is seen to turn far more often.
// That leaves out most loops that are so nearly in step with the ticks that these creep through them.
//
// The stack that the thread comes back to most often is the loop's landmark. Start-up comes before it is
// first seen, and exit after it is last seen. A call in which it keeps coming round is the loop itself.
//
// A wait that is not broken, as the flag `r` tells, counts as a stay of its own. So one long sleep in the
// frame limiter is a stall, although the loop is nearly always there.
#include "stay_limit.h"
#include "store.h"

#include "profstream/base/alloc.h"

#include <math.h>

enum {
    LEAST_STALL_US = 50000,
    TURNS_FOR_EACH_STALL = 8,
    SETTLING_VISITS = 2, // of the landmark
    MOST_STACKS = 1 << 16,
};

// A function, or an unbroken wait in one. Their ids are twice the label, and that plus one.
struct call {
    uint64_t limit;     // in ticks
    uint64_t stalls;    // the stays that reach it
    uint64_t turns;     // how often it was seen to go from one callee to another
    uint64_t one_ticks; // the stays of one tick, which are too many to look up
    uint64_t wait_ticks;
};

struct stay {
    uint32_t call;
    uint64_t first, start_us, axis_us;
    uint64_t caller_turns; // the most of any of its callers
    uint64_t paced_before; // the finder's `paced` when it began
    bool is_settled;       // start-up was over by then
};

struct stay_length {
    uint64_t call, ticks;
};

struct place {
    uint64_t visits, working_ticks;
};

struct finder {
    struct ps_frame_log *log;
    bool is_listing;     // the second pass
    bool has_long_stays; // that pass may find a stall
    struct call *calls, root;
    size_t call_count;
    struct ps_map *lengths; // from a struct stay_length to a count
    uint64_t ticks, steps_us;
    uint64_t waits, broken_waits;
    uint32_t pace;         // the call in which the loop waits most, or PS_NO_ID
    uint64_t paced;        // how often the loop has been seen to come to that wait, or to its landmark
    struct ps_map *places; // from the hash of a stack to a struct place
    uint64_t landmark;     // such a hash
    bool is_featureless;   // the loop works in one place, so every tick there stands for a turn

    // The present capture.
    uint32_t capture;
    uint64_t last_index, last_us, visits;
    uint64_t listed_end; // the index of the tick after the last stall that was listed
    bool has_waited;     // at the last tick
    struct stay *stays;  // in the order of the stack
    size_t stay_count, stay_capacity;
    struct ps_video_frame *stalls; // since the landmark; a longer stay may yet take them in
    size_t stall_count, stall_capacity;
};

static double period_us(const struct finder *finder)
{
    return fmax(ps_ratio((double)finder->steps_us, finder->ticks), 1);
}

// The stalls

static void add_stall(struct finder *finder, struct ps_video_frame stall)
{
    for (; finder->stall_count > 0; finder->stall_count--) {
        const struct ps_video_frame *last = &finder->stalls[finder->stall_count - 1];
        if (last->end < stall.first)
            break;
        if (last->first < stall.first) {
            stall.us += stall.start_us - last->start_us;
            stall.first = last->first;
            stall.start_us = last->start_us;
            stall.axis_us = last->axis_us;
        }
    }
    stall.ticks = stall.end - stall.first;
    finder->stalls = ps_grow(finder->stalls, &finder->stall_capacity, finder->stall_count + 1, sizeof stall);
    finder->stalls[finder->stall_count++] = stall;
}

// Stalls are numbered by their first tick, so that no two seem to be neighbouring frames.
static void flush_stalls(struct finder *finder)
{
    for (size_t i = 0; i < finder->stall_count; i++) {
        finder->stalls[i].number = finder->stalls[i].first;
        ps_spool_add(&finder->log->slow_frames, 0, PS_KEY(finder->stalls[i]));
        finder->listed_end = finder->stalls[i].end;
    }
    finder->stall_count = 0;
}

static void judge_stay(struct finder *finder, const struct stay *stay, uint64_t ticks, uint64_t end_us)
{
    const struct call *call = &finder->calls[stay->call];
    const uint64_t us = end_us - PS_MIN(end_us, stay->start_us);
    // The recorder may have missed one of its ticks.
    const bool is_long = ticks >= call->limit || (ticks > 3 && ticks + 1 == call->limit &&
                                                  (double)us > ((double)ticks + 1.5) * period_us(finder));
    // A call in which the loop's own wait comes round again and again is a menu, or another state of the
    // game.
    if (!is_long || stay->caller_turns < TURNS_FOR_EACH_STALL * PS_MAX(call->stalls, 2) ||
        finder->paced - stay->paced_before > 2)
        return;
    if (!stay->is_settled || stay->first < finder->listed_end)
        return;
    add_stall(finder, (struct ps_video_frame){.start_us = stay->start_us,
                                              .us = us,
                                              .axis_us = stay->axis_us,
                                              .first = stay->first,
                                              .end = stay->first + ticks,
                                              .kind = PS_FRAME_WHOLE,
                                              .capture = finder->capture});
}

// The stays

static void end_stay(struct finder *finder, const struct stay *stay, uint64_t end_us)
{
    const struct stay_length length = {stay->call, finder->last_index + 1 - stay->first};
    if (finder->is_listing)
        judge_stay(finder, stay, length.ticks, end_us);
    else if (length.ticks == 1)
        finder->calls[stay->call].one_ticks++;
    else
        ++*(uint64_t *)ps_map_at(finder->lengths, PS_KEY(length));
}

static void end_all_stays(struct finder *finder)
{
    while (finder->stay_count > 0)
        end_stay(finder, &finder->stays[--finder->stay_count], finder->last_us + (uint64_t)period_us(finder));
}

static void end_capture(struct finder *finder)
{
    end_all_stays(finder);
    if (finder->capture > 0 && finder->log->store->captures[finder->capture - 1].has_exited)
        finder->stall_count = 0;
    flush_stalls(finder);
    finder->visits = 0;
}

// `has_come` is false if the thread was in the same place at the last tick, and is not known to have left it.
static void visit_place(struct finder *finder, const struct ps_logged_sample *sample, bool has_come)
{
    const uint64_t hash =
        ps_hash((struct ps_text){(const char *)sample->stack.labels, sample->stack.depth * sizeof(uint32_t)});
    if (!finder->is_listing) {
        struct place *place = ps_map_count(finder->places) < MOST_STACKS
                                  ? ps_map_at(finder->places, PS_KEY(hash))
                                  : ps_map_get(finder->places, PS_KEY(hash));
        if (place) {
            place->visits += has_come;
            place->working_ticks += !ps_is_waiting(sample);
        }
    } else if (hash == finder->landmark && (has_come || finder->is_featureless)) {
        finder->visits++;
        finder->paced++;
        flush_stalls(finder);
    }
}

static void follow_stack(struct finder *finder, const struct ps_replay *replay)
{
    const struct ps_logged_sample *sample = replay->subject;
    const struct ps_short_stack *stack = &sample->stack;
    const bool waits = ps_is_waiting(sample);
    finder->stays =
        ps_grow(finder->stays, &finder->stay_capacity, (size_t)stack->depth + 1, sizeof *finder->stays);
    size_t shared = 0;
    while (shared < PS_MIN(finder->stay_count, stack->depth) &&
           finder->stays[shared].call == 2 * stack->labels[shared])
        shared++;
    const bool has_moved = shared < stack->depth || shared + finder->has_waited < finder->stay_count;
    // The turn is that of the last function that this tick has in common with the one before.
    if (has_moved && !finder->is_listing)
        (shared > 0 ? &finder->calls[finder->stays[shared - 1].call] : &finder->root)->turns++;
    const bool is_same_wait = !has_moved && waits && finder->has_waited && !sample->has_run;
    while (finder->stay_count > shared + is_same_wait)
        end_stay(finder, &finder->stays[--finder->stay_count], replay->time_us);
    const uint32_t waiter = 2 * stack->labels[PS_MAX(ps_own_depth(stack), 1) - 1];
    for (size_t i = finder->stay_count; i < stack->depth + waits; i++) {
        const struct stay *caller = i > 0 ? &finder->stays[i - 1] : NULL;
        finder->stays[finder->stay_count++] = (struct stay){
            .call = i < stack->depth ? 2 * stack->labels[i] : waiter + 1,
            .first = replay->index,
            .start_us = replay->time_us,
            .axis_us = replay->axis_us,
            .caller_turns =
                caller ? PS_MAX(caller->caller_turns, finder->calls[caller->call].turns) : finder->root.turns,
            .paced_before = finder->paced,
            .is_settled = finder->visits >= SETTLING_VISITS ||
                          finder->log->store->captures[finder->capture - 1].is_attached};
    }
    finder->has_waited = waits;
    const uint64_t paced = finder->paced + (waits && !is_same_wait && waiter == finder->pace);
    visit_place(finder, sample, has_moved || sample->has_run);
    finder->paced = PS_MAX(finder->paced, paced);
    if (finder->is_listing || !waits)
        return;
    finder->calls[waiter].wait_ticks++;
    finder->waits++;
    finder->broken_waits += sample->has_run && !has_moved;
}

static bool follow(struct finder *finder, struct ps_error *error)
{
    struct ps_replay replay = ps_replay_start(finder->log);
    replay.skips_others = true;
    finder->capture = 0;
    while (ps_replay_next(&replay, 0, UINT64_MAX)) {
        const bool goes_on = replay.capture == finder->capture && replay.time_us >= finder->last_us;
        // The loop may have turned many times while the recorder was held up, or in what a filter took.
        const bool has_gap =
            finder->is_listing && (double)(replay.time_us - finder->last_us) > 5 * period_us(finder);
        if (!goes_on || has_gap || !replay.subject)
            end_all_stays(finder);
        if (replay.capture != finder->capture)
            end_capture(finder);
        finder->capture = replay.capture;
        if (!replay.subject)
            continue;
        follow_stack(finder, &replay);
        if (!finder->is_listing && goes_on) {
            finder->ticks++;
            finder->steps_us += replay.time_us - finder->last_us;
        }
        finder->last_index = replay.index;
        finder->last_us = replay.time_us;
    }
    end_capture(finder);
    return ps_replay_end(&replay, error);
}

// The limits

static int compare_bins(const void *left, const void *right)
{
    const struct ps_stay_bin *a = left, *b = right;
    return a->call != b->call ? PS_COMPARE(a->call, b->call) : PS_COMPARE(a->ticks, b->ticks);
}

// The bins are all those of one call.
static void set_limit(struct finder *finder, const struct ps_stay_bin *bins, size_t count)
{
    const struct ps_frame_log_options *options = &finder->log->options;
    const double least_us = options->has_threshold ? 1000 * options->threshold_ms : LEAST_STALL_US;
    struct call *call = &finder->calls[bins->call];
    const struct ps_stays stays = {call->one_ticks, bins, count};
    call->limit =
        ps_stays_limit(&stays, (uint64_t)ceil(fmax(least_us / period_us(finder) - 0.1, 0)), finder->ticks);
    call->stalls = ps_stays_between(&stays, call->limit, UINT64_MAX);
    finder->has_long_stays |= call->stalls > 0;
}

static void find_landmark(struct finder *finder)
{
    struct place best = {0};
    for (uint32_t id = 0; id < ps_map_count(finder->places) && !finder->is_featureless; id++) {
        const struct place *place = ps_map_value(finder->places, id);
        // Any other loop that is in one place for so much of the time is seen to leave it for moments.
        finder->is_featureless =
            place->working_ticks > finder->ticks - finder->ticks / 5 && place->visits < finder->ticks / 40;
        if (finder->is_featureless || place->visits > best.visits) {
            best = *place;
            finder->landmark = *(const uint64_t *)ps_map_key_struct(finder->places, id);
        }
    }
    if (finder->is_featureless)
        finder->root.turns += best.working_ticks;
}

static void set_limits(struct finder *finder)
{
    const uint32_t count = ps_map_count(finder->lengths);
    struct ps_stay_bin *bins = ps_alloc((size_t)count + 1, sizeof *bins);
    for (uint32_t id = 0; id < count; id++) {
        const struct stay_length *length = ps_map_key_struct(finder->lengths, id);
        bins[id] = (struct ps_stay_bin){length->call, length->ticks,
                                        *(const uint64_t *)ps_map_value(finder->lengths, id)};
    }
    ps_sort(bins, count, sizeof *bins, compare_bins);
    for (uint32_t id = 0; id < finder->call_count; id++) {
        finder->calls[id].limit = UINT64_MAX;
        if (finder->calls[id].wait_ticks >
            (finder->pace == PS_NO_ID ? finder->ticks / 4 : finder->calls[finder->pace].wait_ticks))
            finder->pace = id;
    }
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && bins[end].call == bins[first].call)
            end++;
        set_limit(finder, bins + first, end - first);
    }
    free(bins);
    // A loop with hardly any work is seen to turn only by its broken waits. If all are broken, though, it may
    // be in step with the ticks.
    if (finder->broken_waits < finder->waits - finder->waits / 5)
        finder->root.turns += finder->broken_waits;
}

bool ps_frame_log_find_stalls(struct ps_frame_log *log, struct ps_error *error)
{
    struct finder finder = {.log = log, .lengths = ps_map_create(sizeof(uint64_t)), .pace = PS_NO_ID};
    finder.places = ps_map_create(sizeof(struct place));
    finder.call_count = 2 * (size_t)ps_label_table_count(log->labels);
    finder.calls = ps_alloc(finder.call_count + 1, sizeof *finder.calls);
    bool ok = follow(&finder, error);
    set_limits(&finder);
    find_landmark(&finder);
    finder.is_listing = true;
    ok = ok && (!finder.has_long_stays || follow(&finder, error));
    log->timing.period_us = period_us(&finder);
    ps_map_destroy(finder.lengths);
    ps_map_destroy(finder.places);
    free(finder.calls);
    free(finder.stays);
    free(finder.stalls);
    return ok;
}
