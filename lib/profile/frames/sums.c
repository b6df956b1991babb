// Summing the samples by stack, so that each stack is taken apart once and not for every sample.
#include "store.h"

#include "profstream/base/alloc.h"

struct summer {
    struct ps_replay replay;
    bool (*visit)(void *context, const struct ps_stack_sum *sum, struct ps_error *error);
    void *context;
    struct ps_error *error;
    bool ok;
    struct sums {
        struct sum {
            uint64_t samples;
            double us;
        } in[2][PS_ACTIVITIES]; // ordinary frames and slow ones
    } * stacks;                 // by id
    size_t count, capacity;
};

static void flush(void *context)
{
    struct summer *summer = context;
    for (uint32_t id = 0; id < summer->count; id++)
        for (int is_slow = 0; is_slow < 2; is_slow++)
            for (enum ps_activity activity = 0; summer->ok && activity < PS_ACTIVITIES; activity++) {
                const struct sum *sum = &summer->stacks[id].in[is_slow][activity];
                if (sum->samples)
                    summer->ok =
                        summer->visit(summer->context,
                                      &(struct ps_stack_sum){ps_replay_stack(&summer->replay, id), activity,
                                                             is_slow, sum->samples, sum->us},
                                      summer->error);
            }
    summer->count = 0;
}

// The ticks of a frame share its time equally. `frame` is NULL in a stream without frames.
static void add_tick(struct summer *summer, const struct ps_video_frame *frame, bool is_slow)
{
    const struct ps_replay *replay = &summer->replay;
    const double us = frame ? ps_ratio((double)frame->us, frame->ticks) : 0;
    if (summer->count < replay->stack_count)
        summer->stacks = ps_extend(summer->stacks, &summer->count, &summer->capacity, replay->stack_count,
                                   sizeof *summer->stacks);
    for (size_t i = 0; i < replay->count; i++) {
        const struct ps_logged_sample *sample = &replay->samples[i];
        struct sum *sum = &summer->stacks[sample->stack_id].in[is_slow][sample->activity];
        sum->samples++;
        sum->us += sample->is_left_out ? 0 : us;
    }
}

bool ps_frame_log_sum(struct ps_frame_log *log,
                      bool (*visit)(void *context, const struct ps_stack_sum *sum, struct ps_error *error),
                      void *context, struct ps_error *error)
{
    struct summer summer = {ps_replay_start(log), visit, context, error, .ok = true};
    summer.replay.before_forgetting = flush;
    summer.replay.context = &summer;
    log->ticks_without_subject = 0;
    while (summer.ok && ps_replay_next(&summer.replay, 0, UINT64_MAX)) {
        const struct ps_video_frame *slow = ps_replay_slow_frame(&summer.replay);
        const struct ps_video_frame *ordinary = ps_replay_ordinary_frame(&summer.replay);
        log->ticks_without_subject += !summer.replay.subject;
        if (slow)
            add_tick(&summer, slow, true);
        if (log->has_frames ? ordinary != NULL : !slow)
            add_tick(&summer, ordinary, false);
    }
    flush(&summer);
    free(summer.stacks);
    return ps_replay_end(&summer.replay, error) && summer.ok;
}
