// A slow frame has a part for each function in which the subject waited, one for each that grew, and
// one for the rest of its time without a processor. A function that yields the processor is waiting,
// whatever its state.
//
// Of the functions that ran, the one that is furthest beyond its usual time takes its samples, then the next
// of the rest, and so on. The main loop would take them all, so it comes last, and Collect and Plan stay two
// parts. But a loop that does work of its own, as an interpreter's does, keeps a job's many calls together.
#include "parts.h"

#include "purposes.h"

#include "profstream/base/alloc.h"

#include <math.h>

// A stretch of time can be seen one sample too long, so less than this is no growth.
#define LEAST_EXTRA_SAMPLES 1.5
#define LEAST_SHARE 0.2 // of a frame's lost time, for a part that has fewer than SURE_SAMPLES
enum { SURE_SAMPLES = 4, RECURRING_FRAMES = 3, LOOP_PERCENT = 95, OWN_WORK_PERCENT = 2 };

struct ps_function_growth {
    double usual_us, usual_running_us, usual_share; // the last is of the subject's samples
    bool is_loop, is_yield, is_sleep;

    // In the slow frames where it grew most, in samples.
    uint64_t frames;
    double extra, extra_running;

    // In the present frame.
    uint32_t ticks;
    bool spins;
};

struct ps_parts ps_parts_start(const struct ps_why *why)
{
    const struct ps_call_tree *tree = &why->log->tree;
    struct ps_parts parts = {why, .functions = ps_alloc((size_t)ps_label_table_count(why->log->labels) + 1,
                                                        sizeof *parts.functions)};
    const uint64_t all = ps_all_samples(ps_why_usual(why, PS_NO_ID));
    for (uint32_t id = 0; id < tree->function_count; id++) {
        const struct ps_call_function *function = ps_call_tree_function(tree, id);
        const struct ps_function_count usual = function->in[PS_ORDINARY], slow = function->in[PS_SLOW];
        if (function->label == PS_NO_ID || ps_all_samples(slow) == 0)
            continue;
        struct ps_function_growth *growth = &parts.functions[function->label];
        growth->is_yield = ps_why_purpose(why, function->label) == PS_PURPOSE_YIELD;
        growth->is_sleep = ps_why_purpose(why, function->label) == PS_PURPOSE_SLEEP;
        if (function->thread != PS_SUBJECT_THREAD)
            continue;
        growth->usual_us = ps_why_ordinary_us(why, ps_active_samples(usual));
        growth->usual_running_us = ps_why_ordinary_us(why, usual.samples[PS_RUNNING]);
        growth->usual_share = ps_ratio((double)ps_all_samples(usual), all);
        growth->is_loop = 100 * growth->usual_share >= LOOP_PERCENT &&
                          ps_percent(usual.leaf_samples + slow.leaf_samples,
                                     usual.samples[PS_RUNNING] + slow.samples[PS_RUNNING]) < OWN_WORK_PERCENT;
    }
    return parts;
}

void ps_parts_end(struct ps_parts *parts)
{
    free(parts->functions);
    free(parts->steps);
}

static const struct ps_function_growth *call_of(const struct ps_parts *parts,
                                                const struct ps_logged_sample *sample)
{
    return &parts->functions[sample->stack.labels[sample->stack.depth - 1]];
}

bool ps_parts_is_polling(const struct ps_parts *parts, const struct ps_logged_sample *sample)
{
    const struct ps_function_growth *call = call_of(parts, sample);
    return call->is_yield || (call->is_sleep && (sample->has_run || sample->activity == PS_RUNNING));
}

bool ps_parts_is_blocked(const struct ps_parts *parts, const struct ps_logged_sample *sample)
{
    const uint32_t obstacle = sample->outside.obstacle;
    return sample->activity == PS_BLOCKED ||
           (sample->activity == PS_WAITING && obstacle != 0 &&
            !ps_outside_notes_obstacle(parts->why->log->outside, obstacle).is_inferred);
}

// If the samples cover less than half of a frame, as when a filter took them or the whole machine stood
// still, the rest may have gone anywhere. They cover more than the frame if a queue of frames hid the start
// of its work.
static double seen_us(const struct ps_frame_log *log, const struct ps_logged_frame *frame)
{
    const double us = (double)frame->subject_samples * log->timing.period_us;
    const bool is_longer = log->has_frames && us > (double)frame->video.us + 1.5 * log->timing.period_us;
    return is_longer || us < (double)frame->video.us / 2 ? us : (double)frame->video.us;
}

static void find_steps(struct ps_parts *parts, const struct ps_logged_frame *frame)
{
    parts->step_count = parts->count = 0;
    for (size_t i = 0; i < frame->count;) {
        struct ps_frame_step step = {.first = &frame->samples[i], .part = PS_NO_ID};
        for (; i < frame->count && frame->samples[i].tick == step.first->tick; i++)
            if (frame->samples[i].stack.thread == PS_SUBJECT_THREAD)
                step.subject = &frame->samples[i];
        step.end = frame->samples + i;
        parts->steps = ps_grow(parts->steps, &parts->step_capacity, parts->step_count + 1, sizeof step);
        if (step.subject)
            parts->steps[parts->step_count++] = step;
    }
    parts->frame = frame;
    parts->seen_us = seen_us(parts->why->log, frame);
    parts->sample_us = ps_ratio(parts->seen_us, parts->step_count);
}

static bool is_enough(const struct ps_parts *parts, double extra)
{
    const double lost = ((double)parts->frame->video.us - parts->why->log->ordinary_us) / parts->sample_us;
    return extra >= fmax(LEAST_EXTRA_SAMPLES, fmin(LEAST_SHARE * lost, SURE_SAMPLES)) &&
           parts->count < PS_MOST_PARTS;
}

// While a frame is being split, a step that is in no part says what it may still join.
enum { FREE_WAIT = PS_MOST_PARTS, FREE_WORK, TRIED_WAIT, TRIED_WORK };

static void move_steps(struct ps_parts *parts, uint32_t from, uint32_t to)
{
    for (size_t i = 0; i < parts->step_count; i++)
        if (parts->steps[i].part == from)
            parts->steps[i].part = to;
}

static struct ps_function_growth *site_at(const struct ps_parts *parts, size_t index)
{
    return &parts->functions[ps_site_of(&parts->steps[index].subject->stack)];
}

// Waits

// A thread that polls is often queued behind the very job that it waits for.
static bool waits_at(const struct ps_parts *parts, size_t index)
{
    const struct ps_logged_sample *sample = parts->steps[index].subject;
    const bool polls =
        site_at(parts, index)->ticks > 1 || ps_why_is_rare(parts->why, ps_site_of(&sample->stack));
    return ps_is_waiting(sample) || site_at(parts, index)->spins ||
           (polls && call_of(parts, sample)->is_sleep);
}

static void mark_waits(struct ps_parts *parts)
{
    for (size_t i = 0; i < parts->step_count; i++)
        site_at(parts, i)->ticks = site_at(parts, i)->spins = false;
    for (size_t i = 0; i < parts->step_count; i++) {
        const struct ps_logged_sample *sample = parts->steps[i].subject;
        site_at(parts, i)->spins |= call_of(parts, sample)->is_yield;
        site_at(parts, i)->ticks += ps_parts_is_polling(parts, sample);
    }
    for (size_t i = 0; i < parts->step_count; i++)
        parts->steps[i].part = waits_at(parts, i) ? FREE_WAIT : FREE_WORK;
}

static void add_wait(struct ps_parts *parts, size_t first)
{
    struct ps_part part = {PS_CAUSE_WAIT, .key = ps_site_of(&parts->steps[first].subject->stack)};
    for (size_t i = first; i < parts->step_count; i++) {
        const struct ps_logged_sample *sample = parts->steps[i].subject;
        if (parts->steps[i].part != FREE_WAIT || ps_site_of(&sample->stack) != part.key)
            continue;
        // Any sleep has run before its first tick.
        const bool spins = !ps_is_waiting(sample) || (i > first && ps_parts_is_polling(parts, sample));
        parts->steps[i].part = TRIED_WAIT;
        part.ticks++;
        part.spins += spins;
        part.blocked += !spins && ps_parts_is_blocked(parts, sample);
    }
    const struct ps_function_count usual = ps_why_usual(parts->why, part.key);
    const uint64_t usual_waits =
        ps_all_samples(usual) - (site_at(parts, first)->spins ? 0 : ps_active_samples(usual));
    part.extra = part.ticks - ps_why_ordinary_us(parts->why, usual_waits) / parts->sample_us;
    const bool is_part = is_enough(parts, part.extra);
    move_steps(parts, TRIED_WAIT, is_part ? parts->count : PS_NO_ID);
    if (is_part)
        parts->items[parts->count++] = part;
}

// Work

static double extra_of(const struct ps_parts *parts, const struct ps_function_growth *function)
{
    return function->ticks - function->usual_us / parts->sample_us;
}

// Returns the function that grew most in the free steps, or PS_NO_ID. Of near equals, the rarer wins.
static uint32_t find_growth(struct ps_parts *parts, bool takes_loop)
{
    enum { CLEAR, COUNT, CHOOSE, PASSES };
    uint32_t best = PS_NO_ID;
    double most = -INFINITY;
    for (int pass = CLEAR; pass < PASSES; pass++)
        for (const struct ps_frame_step *step = parts->steps; step < parts->steps + parts->step_count; step++)
            for (uint32_t k = 0; step->part == FREE_WORK && k < step->subject->stack.depth; k++) {
                struct ps_function_growth *function = &parts->functions[step->subject->stack.labels[k]];
                function->ticks = pass == CLEAR ? 0 : function->ticks + (pass == COUNT);
                if (pass != CHOOSE || (function->is_loop && !takes_loop))
                    continue;
                const double points = extra_of(parts, function) - function->usual_share / 2;
                if (points > most) {
                    most = points;
                    best = step->subject->stack.labels[k];
                }
            }
    return best;
}

// Says whether a function really did more work, and did not merely lose its processor. Real work takes longer
// on a busy machine too, and the time in the queue is then part of its cost.
static bool has_worked(const struct ps_function_growth *function, double extra, double extra_running,
                       bool is_rare)
{
    if (extra_running >= fmax(LEAST_EXTRA_SAMPLES, extra / 3))
        return true;
    // A thread loses its processor where it usually works, so rare code that keeps coming up is no chance.
    // For any other, what one frame leaves in doubt, the rest can settle.
    return function->frames >= RECURRING_FRAMES &&
           (is_rare || (extra_running >= extra / 8 && function->extra_running >= function->extra / 3));
}

static bool add_work(struct ps_parts *parts, bool takes_loop, bool learns)
{
    const uint32_t label = find_growth(parts, takes_loop);
    if (label == PS_NO_ID || !is_enough(parts, extra_of(parts, &parts->functions[label])))
        return false;
    struct ps_function_growth *function = &parts->functions[label];
    const double extra = extra_of(parts, function);
    uint32_t rare_ticks = 0;
    double extra_running = -function->usual_running_us / parts->sample_us;
    for (struct ps_frame_step *step = parts->steps; step < parts->steps + parts->step_count; step++)
        for (uint32_t k = 0; step->part == FREE_WORK && k < step->subject->stack.depth; k++)
            if (step->subject->stack.labels[k] == label) {
                step->part = TRIED_WORK;
                rare_ticks += ps_why_is_rare(parts->why, label) ||
                              ps_why_is_rare(parts->why, ps_site_of(&step->subject->stack));
                extra_running += step->subject->activity == PS_RUNNING;
            }
    if (learns) {
        function->frames++;
        function->extra += extra;
        function->extra_running += extra_running;
    }
    const bool is_part = has_worked(function, extra, extra_running, 2 * rare_ticks > function->ticks);
    move_steps(parts, TRIED_WORK, is_part ? parts->count : PS_NO_ID);
    if (is_part)
        parts->items[parts->count++] =
            (struct ps_part){PS_CAUSE_WORK, label, function->ticks, .extra = extra};
    return true;
}

static void add_queue(struct ps_parts *parts)
{
    struct ps_part queue = {PS_CAUSE_NO_CPU, .key = PS_NO_ID};
    for (struct ps_frame_step *step = parts->steps; step < parts->steps + parts->step_count; step++)
        if (step->part == PS_NO_ID && step->subject->activity == PS_QUEUED) {
            step->part = TRIED_WORK;
            queue.ticks++;
        }
    const uint64_t usual = ps_why_usual(parts->why, PS_NO_ID).samples[PS_QUEUED];
    queue.extra = queue.ticks - ps_why_ordinary_us(parts->why, usual) / parts->sample_us;
    const bool is_part = is_enough(parts, queue.extra);
    move_steps(parts, TRIED_WORK, is_part ? parts->count : PS_NO_ID);
    if (!is_part)
        return;
    // A machine that keeps a thread queued also runs it more slowly, so its usual work seems to
    // grow a little.
    for (struct ps_part *part = parts->items; part < parts->items + parts->count; part++)
        if (part->kind == PS_CAUSE_WORK && part->extra < queue.extra &&
            !ps_why_is_rare(parts->why, part->key))
            part->extra = 0;
    parts->items[parts->count++] = queue;
}

void ps_parts_split(struct ps_parts *parts, const struct ps_logged_frame *frame, bool learns)
{
    find_steps(parts, frame);
    if (parts->sample_us <= 0)
        return;
    mark_waits(parts);
    for (size_t i = 0; i < parts->step_count; i++)
        if (parts->steps[i].part == FREE_WAIT)
            add_wait(parts, i);
    size_t rounds = 0;
    while (rounds < PS_MOST_PARTS && add_work(parts, false, learns))
        rounds++;
    if (rounds == 0)
        add_work(parts, true, learns);
    move_steps(parts, FREE_WORK, PS_NO_ID);
    add_queue(parts);
}
