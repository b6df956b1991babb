// Finding the function that explains a slow frame's extra work.
//
// One frame has too few samples to tell a cause from a part of one, so a first pass goes over them all. It
// notes what share of the extra work each function has, in the frames that it is in. Suppose that Collect
// calls Mark and then Sweep. Frame and Collect have all of it, Mark 60% and Sweep 40%. The cause is Collect,
// the deepest function that has most of it. If other frames are slow in Load, that is a second cause, since
// it has all of the extra work in those.
//
// Two refinements follow. A call from ordinary code into rare code is a cause whatever its share, which
// parts two causes that strike the same frames. And a helper such as memcpy is parted by its callers.
#include "growth.h"

#include "profstream/base/alloc.h"

#include <math.h>

enum { FEW_CALLERS = 3, RECURRING_FRAMES = 3 };
#define GROWN_SHARE 0.2 // of a frame's extra work, for a function to have grown in it
#define MOST_SHARE 0.7  // for it to explain that work

struct suspect {
    double usual_us, usual_running_us; // in an ordinary frame
    bool is_rare;

    // Over all slow frames.
    double shares;
    uint64_t share_count, grown_frames;
    double extra, extra_running;       // in samples, in the frames where it grew
    uint32_t callers[FEW_CALLERS + 1]; // that grew with it
    uint32_t caller_count;

    // In the present frame.
    uint32_t active, running;
    bool has_grown, is_chosen;
    bool has_heir; // a function that it calls was chosen too
    struct ps_cause_key heir;
};

struct ps_growth {
    struct suspect *suspects; // by label, and then one for the whole thread
    struct suspect *thread;
    uint32_t *present; // the labels in the present frame
    size_t present_count;
    double sample_us;
};

struct ps_growth *ps_growth_create(const struct ps_why *why)
{
    const uint32_t count = ps_label_table_count(why->log->labels);
    struct ps_growth *growth = ps_alloc(1, sizeof *growth);
    growth->suspects = ps_alloc((size_t)count + 1, sizeof *growth->suspects);
    growth->thread = &growth->suspects[count];
    growth->present = ps_alloc((size_t)count + 1, sizeof *growth->present);
    struct ps_function_key key;
    struct ps_function_count slow;
    for (uint32_t id = 0; ps_stack_counts_next(&why->log->slow.counts, &id, &key, &slow);) {
        if (key.thread != PS_SUBJECT_THREAD)
            continue;
        const struct ps_function_count usual = ps_why_subject(&why->log->ordinary.counts, key.label);
        growth->suspects[PS_MIN(key.label, count)] =
            (struct suspect){.usual_us = ps_why_ordinary_us(why, ps_active_samples(usual)),
                             .usual_running_us = ps_why_ordinary_us(why, usual.samples[PS_RUNNING]),
                             .is_rare = ps_why_is_rare(why, key.label)};
    }
    return growth;
}

void ps_growth_destroy(struct ps_growth *growth)
{
    if (!growth)
        return;
    free(growth->suspects);
    free(growth->present);
    free(growth);
}

static bool is_work(const struct ps_logged_sample *sample)
{
    return sample->stack.thread == PS_SUBJECT_THREAD && !ps_is_waiting(sample);
}

static double extra_of(const struct ps_growth *growth, const struct suspect *suspect)
{
    return suspect->active - suspect->usual_us / growth->sample_us;
}

void ps_growth_measure(struct ps_growth *growth, const struct ps_logged_frame *frame, double sample_us)
{
    while (growth->present_count > 0) {
        struct suspect *suspect = &growth->suspects[growth->present[--growth->present_count]];
        suspect->active = suspect->running = 0;
        suspect->has_grown = suspect->is_chosen = suspect->has_heir = false;
    }
    growth->thread->active = 0;
    growth->sample_us = sample_us;
    for (size_t i = 0; i < frame->count; i++) {
        const struct ps_logged_sample *sample = &frame->samples[i];
        if (!is_work(sample))
            continue;
        growth->thread->active++;
        for (uint32_t k = 0; k < sample->stack.depth; k++) {
            struct suspect *suspect = &growth->suspects[sample->stack.labels[k]];
            if (suspect->active++ == 0)
                growth->present[growth->present_count++] = sample->stack.labels[k];
            suspect->running += sample->activity == PS_RUNNING;
        }
    }
    const double least = fmax(PS_LEAST_EXTRA_SAMPLES, GROWN_SHARE * extra_of(growth, growth->thread));
    for (size_t i = 0; i < growth->present_count; i++) {
        struct suspect *suspect = &growth->suspects[growth->present[i]];
        suspect->has_grown = extra_of(growth, suspect) >= least;
    }
}

static void add_caller(struct suspect *suspect, uint32_t caller)
{
    for (uint32_t i = 0; i < suspect->caller_count; i++)
        if (suspect->callers[i] == caller)
            return;
    if (suspect->caller_count < PS_COUNT(suspect->callers))
        suspect->callers[suspect->caller_count++] = caller;
}

void ps_growth_learn(struct ps_growth *growth, const struct ps_logged_frame *frame)
{
    const double all = fmax(extra_of(growth, growth->thread), PS_LEAST_EXTRA_SAMPLES);
    for (size_t i = 0; i < growth->present_count; i++) {
        struct suspect *suspect = &growth->suspects[growth->present[i]];
        // A rare function counts wherever it shows, or luck in one frame would make a part look like the
        // whole.
        if (suspect->has_grown || suspect->is_rare) {
            suspect->shares += fmin(extra_of(growth, suspect) / all, 1);
            suspect->share_count++;
        }
        if (suspect->has_grown) {
            suspect->grown_frames++;
            suspect->extra += extra_of(growth, suspect);
            suspect->extra_running += suspect->running - suspect->usual_running_us / growth->sample_us;
        }
    }
    for (size_t i = 0; i < frame->count; i++) {
        const struct ps_short_stack *stack = &frame->samples[i].stack;
        for (uint32_t k = 1; is_work(&frame->samples[i]) && k < stack->depth; k++) {
            struct suspect *callee = &growth->suspects[stack->labels[k]];
            if (callee->has_grown && growth->suspects[stack->labels[k - 1]].has_grown)
                add_caller(callee, stack->labels[k - 1]);
        }
    }
}

// Returns the caller that tells this use of the function at `place` from its other uses, or PS_NO_ID. A rare
// function that many callers set off, as allocations do a collection, stays one cause.
static uint32_t telling_caller(const struct ps_growth *growth, const struct ps_short_stack *stack,
                               uint32_t place)
{
    for (; place > 0; place--) {
        const struct suspect *callee = &growth->suspects[stack->labels[place]];
        const uint32_t caller = stack->labels[place - 1];
        const bool has_few =
            callee->caller_count <= FEW_CALLERS && callee->grown_frames >= 2 * (uint64_t)callee->caller_count;
        if (!growth->suspects[caller].has_grown)
            break;
        if (callee->caller_count > 1)
            return !callee->is_rare || has_few ? caller : PS_NO_ID;
    }
    return PS_NO_ID;
}

// Sets `*place` to that of the deepest chosen function, or returns false.
static bool find_chosen(const struct ps_growth *growth, const struct ps_short_stack *stack, uint32_t *place)
{
    for (*place = stack->depth; (*place)-- > 0;) {
        const struct suspect *suspect = &growth->suspects[stack->labels[*place]];
        // A helper's growth is not the fault of a caller that did not grow, unless it has many such.
        const bool is_bystander = *place > 0 && suspect->caller_count > 0 && !suspect->is_rare &&
                                  !growth->suspects[stack->labels[*place - 1]].has_grown;
        if (suspect->is_chosen && !is_bystander)
            return true;
    }
    return false;
}

static struct ps_cause_key key_at(const struct ps_growth *growth, const struct ps_short_stack *stack,
                                  uint32_t place)
{
    return (struct ps_cause_key){
        PS_CAUSE_WORK, {stack->labels[place], telling_caller(growth, stack, place), PS_NO_ID, PS_NO_ID}};
}

void ps_growth_choose(struct ps_growth *growth, const struct ps_logged_frame *frame)
{
    for (size_t i = 0; i < frame->count; i++) {
        const struct ps_short_stack *stack = &frame->samples[i].stack;
        for (uint32_t k = 0; is_work(&frame->samples[i]) && k < stack->depth; k++) {
            struct suspect *suspect = &growth->suspects[stack->labels[k]];
            const bool is_entry =
                suspect->is_rare && k > 0 && !growth->suspects[stack->labels[k - 1]].is_rare;
            const bool explains = ps_ratio(suspect->shares, suspect->share_count) >= MOST_SHARE;
            suspect->is_chosen |= suspect->has_grown && (explains || is_entry);
        }
    }
    for (size_t i = 0; i < frame->count; i++) {
        const struct ps_short_stack *stack = &frame->samples[i].stack;
        uint32_t place;
        if (!is_work(&frame->samples[i]) || !find_chosen(growth, stack, &place))
            continue;
        const struct ps_cause_key key = key_at(growth, stack, place);
        for (uint32_t k = 0; k < place; k++) {
            struct suspect *caller = &growth->suspects[stack->labels[k]];
            const bool is_deeper = !caller->has_heir || !growth->suspects[key.labels[0]].has_heir;
            if (is_deeper)
                caller->heir = key;
            caller->has_heir = true;
        }
    }
}

bool ps_growth_key(const struct ps_growth *growth, const struct ps_short_stack *stack,
                   struct ps_cause_key *key)
{
    uint32_t place;
    if (!find_chosen(growth, stack, &place))
        return false;
    const struct suspect *suspect = &growth->suspects[stack->labels[place]];
    *key = suspect->has_heir ? suspect->heir : key_at(growth, stack, place);
    // The rest of a rare function belongs with the part that was chosen. The rest of any other is ordinary.
    return !suspect->has_heir || suspect->is_rare;
}

// Says whether a function has always grown under the same callers, and they have grown in the present frame.
static bool has_same_callers(const struct ps_growth *growth, const struct suspect *suspect)
{
    for (int step = 0; step < PS_PATH_ROOM && suspect->caller_count > 0; step++) {
        if (suspect->caller_count > 1 || !growth->suspects[suspect->callers[0]].has_grown)
            return false;
        suspect = &growth->suspects[suspect->callers[0]];
    }
    return true;
}

// Returns the function whose usual time a key is held against. A helper's usual time is mostly that of its
// other callers, so the one that needs least counts.
static const struct suspect *baseline_of(const struct ps_growth *growth, const struct ps_cause_key *key)
{
    const struct suspect *suspect = &growth->suspects[key->labels[0]];
    uint32_t caller = key->labels[1];
    for (int step = 0; step < PS_PATH_ROOM; step++, caller = PS_NO_ID) {
        if (caller == PS_NO_ID && suspect->caller_count == 1)
            caller = suspect->callers[0];
        if (caller == PS_NO_ID || !growth->suspects[caller].has_grown ||
            growth->suspects[caller].usual_us > suspect->usual_us)
            break;
        suspect = &growth->suspects[caller];
    }
    return suspect;
}

// Says whether a function really did more work, and did not merely lose its processor. Real work takes longer
// on a busy machine too, and the time in the queue is then part of its cost.
static bool has_worked(const struct ps_growth *growth, const struct suspect *suspect, double extra,
                       uint32_t running)
{
    const double frames = (double)suspect->grown_frames;
    const bool recurs = suspect->grown_frames >= RECURRING_FRAMES;
    if (suspect->is_rare) {
        // A thread loses its processor where it usually works, so a function that keeps coming up is no
        // chance.
        if (recurs && suspect->usual_us <= growth->thread->usual_us / 10)
            return true;
        return suspect->extra_running >= fmax(PS_LEAST_EXTRA_SAMPLES + frames, suspect->extra / 5);
    }
    const double usual_running = suspect->usual_running_us / growth->sample_us;
    const double extra_running = running - usual_running;
    if (extra_running >= fmax(PS_LEAST_EXTRA_SAMPLES, 2 * extra / 3) ||
        extra_running >= fmax(2 * PS_LEAST_EXTRA_SAMPLES + usual_running, extra / 3))
        return true;
    // What one frame leaves in doubt, the others that the function grew in can settle. But the main loop
    // grows in all of them, and a helper may have grown for another caller.
    const bool is_main_loop = suspect->usual_us > MOST_SHARE * growth->thread->usual_us;
    if (!recurs || is_main_loop || !has_same_callers(growth, suspect) || extra_running < extra / 8)
        return false;
    return suspect->extra_running >= fmax(PS_LEAST_EXTRA_SAMPLES * frames, suspect->extra / 3);
}

double ps_growth_extra(const struct ps_growth *growth, const struct ps_cause_key *key, uint32_t running,
                       uint32_t queued)
{
    const struct suspect *suspect = baseline_of(growth, key);
    const double extra = running + queued - suspect->usual_us / growth->sample_us;
    return has_worked(growth, suspect, extra, running) ? extra : 0;
}

bool ps_growth_is_rare(const struct ps_growth *growth, const struct ps_cause_key *key)
{
    return baseline_of(growth, key)->is_rare;
}
