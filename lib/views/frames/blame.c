// Finding the function to blame for each slow frame.
//
// Suppose main and Update both took 40 ms more than in an ordinary frame, LoadTexture 35 ms more and Inflate
// 15 ms more. The culprit is LoadTexture: the deepest function that still has over half of the largest
// excess.
//
// This is not ps-why's search for causes, which judges all slow frames together, and may name none. Here
// every frame gets a function, from all of its own samples and from nothing else.
#include "blame.h"

#include "profstream/base/alloc.h"
#include "profstream/profile/stacks/stack_table.h"

#include <math.h>

// The functions in the present frame.
struct tally {
    const struct ps_frame_log *log;
    uint32_t no_caller;
    struct function {
        uint64_t samples, depths;
        double excess_us;
    } * functions; // by label
    uint32_t *seen;
    size_t seen_count;
};

uint32_t ps_frames_no_caller(const struct ps_frame_log *log)
{
    return ps_label_table_add(log->labels, ps_text_of(PS_LABEL_NO_CALLER));
}

static void count_function(struct tally *tally, uint32_t label, uint32_t depth)
{
    if (tally->functions[label].samples++ == 0)
        tally->seen[tally->seen_count++] = label;
    tally->functions[label].depths += depth;
}

static void count_sample(struct tally *tally, const struct ps_short_stack *stack)
{
    if (ps_own_depth(stack) == 0)
        count_function(tally, tally->no_caller, 1);
    for (uint32_t depth = ps_own_depth(stack); depth > 0; depth--)
        count_function(tally, stack->labels[depth - 1], depth);
}

static double ordinary_us(const struct tally *tally, uint32_t label)
{
    const bool has_caller = label != tally->no_caller;
    const struct ps_function_count count =
        ps_call_tree_count(&tally->log->tree, PS_ORDINARY, PS_SUBJECT_THREAD, has_caller ? label : PS_NO_ID);
    return ps_ratio(has_caller ? count.us : count.self_us, tally->log->ordinary.frames);
}

static uint32_t find_culprit(const struct tally *tally, double sample_us)
{
    double most_us = -INFINITY, deepest = 0;
    for (size_t i = 0; i < tally->seen_count; i++) {
        struct function *function = &tally->functions[tally->seen[i]];
        function->excess_us = (double)function->samples * sample_us - ordinary_us(tally, tally->seen[i]);
        most_us = fmax(most_us, function->excess_us);
    }
    uint32_t culprit = PS_NO_ID;
    for (size_t i = 0; i < tally->seen_count; i++) {
        const struct function *function = &tally->functions[tally->seen[i]];
        const double depth = ps_ratio((double)function->depths, function->samples);
        if ((function->excess_us > most_us / 2 || function->excess_us >= most_us) && depth > deepest) {
            culprit = tally->seen[i];
            deepest = depth;
        }
    }
    return culprit;
}

static struct ps_blamed_frame blame(struct tally *tally, struct ps_replay *replay,
                                    const struct ps_video_frame *frame)
{
    struct ps_blamed_frame blamed = {
        .number = frame->number,
        .start_us = frame->start_us,
        .us = frame->us,
        .axis_us = frame->axis_us,
        .capture = frame->capture,
        .is_partial = frame->kind == PS_FRAME_PARTIAL || ps_boundary_judges_work(&tally->log->boundary),
    };
    while (ps_replay_next(replay, frame->first, frame->end)) {
        blamed.samples += replay->subject != NULL;
        if (replay->subject && !replay->subject->is_left_out)
            count_sample(tally, &replay->subject->stack);
    }
    blamed.function = find_culprit(tally, ps_ratio((double)frame->us, frame->ticks));
    if (blamed.function != PS_NO_ID)
        blamed.percent = (float)ps_percent(tally->functions[blamed.function].samples, blamed.samples);
    while (tally->seen_count > 0)
        tally->functions[tally->seen[--tally->seen_count]] = (struct function){0};
    return blamed;
}

bool ps_frames_blame(struct ps_frame_log *log,
                     void (*visit)(void *context, const struct ps_blamed_frame *frame), void *context,
                     struct ps_error *error)
{
    struct tally tally = {log, .no_caller = ps_frames_no_caller(log)};
    tally.functions = ps_alloc(ps_label_table_count(log->labels), sizeof *tally.functions);
    tally.seen = ps_alloc(ps_label_table_count(log->labels), sizeof *tally.seen);
    struct ps_replay replay = ps_replay_start(log);
    replay.skips_others = true;
    ps_spool_rewind(&log->slow_frames);
    for (struct ps_video_frame frame; ps_spool_next_into(&log->slow_frames, &frame, sizeof frame);) {
        const struct ps_blamed_frame blamed = blame(&tally, &replay, &frame);
        visit(context, &blamed);
    }
    free(tally.functions);
    free(tally.seen);
    return ps_replay_end(&replay, error);
}
