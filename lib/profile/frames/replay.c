// Reading the frame log back.
#include "store.h"

#include "profstream/base/alloc.h"

const struct ps_thread_info *ps_frame_log_thread(const struct ps_frame_log *log, uint32_t thread)
{
    return thread == PS_SUBJECT_THREAD ? log->subject : log->store->threads[thread].info;
}

bool ps_frame_log_check(const struct ps_frame_log *log, struct ps_error *error)
{
    return ps_spool_check(&log->store->records, error) && ps_spool_check(&log->store->lines, error) &&
           ps_spool_check(&log->timing.frames, error) && ps_spool_check(&log->slow_frames, error);
}

// Frames

void ps_frame_log_rewind(struct ps_frame_log *log)
{
    ps_spool_rewind(&log->timing.frames);
}

bool ps_frame_log_next(struct ps_frame_log *log, struct ps_video_frame *frame)
{
    if (!ps_spool_next_into(&log->timing.frames, frame, sizeof *frame))
        return false;
    if (frame->has_call && ps_boundary_judges_work(&log->boundary)) {
        frame->ticks = frame->work.ticks;
        frame->us = frame->work.us;
        frame->end = frame->work.end;
        frame->kind = frame->ticks > 0 ? frame->kind : PS_FRAME_NONE;
    }
    return true;
}

bool ps_frame_log_next_ordinary(struct ps_frame_log *log, struct ps_video_frame *frame)
{
    while (!log->is_selection && ps_frame_log_next(log, frame))
        if (frame->kind == PS_FRAME_WHOLE && (double)frame->us <= log->store->longest_ordinary_us)
            return true;
    return false;
}

static bool next_slow(struct ps_frame_log *log, struct ps_video_frame *frame)
{
    return ps_spool_next_into(&log->slow_frames, frame, sizeof *frame);
}

static const struct ps_video_frame *walk_to_tick(struct ps_replay *replay, struct ps_frame_walk *walk,
                                                 struct ps_spool *spool,
                                                 bool (*next)(struct ps_frame_log *, struct ps_video_frame *))
{
    if (!walk->is_started)
        ps_spool_rewind(spool);
    walk->is_started = true;
    while (!walk->is_over && walk->frame.end <= replay->index)
        walk->is_over = !next(replay->log, &walk->frame);
    return !walk->is_over && walk->frame.first <= replay->index ? &walk->frame : NULL;
}

const struct ps_video_frame *ps_replay_slow_frame(struct ps_replay *replay)
{
    return walk_to_tick(replay, &replay->slow_frames, &replay->log->slow_frames, next_slow);
}

const struct ps_video_frame *ps_replay_ordinary_frame(struct ps_replay *replay)
{
    const struct ps_video_frame *frame =
        walk_to_tick(replay, &replay->frames, &replay->log->timing.frames, ps_frame_log_next_ordinary);
    // A slow frame's work may lie in the time of the ordinary ones before it.
    const struct ps_video_frame *slow = frame ? ps_replay_slow_frame(replay) : NULL;
    return slow && slow->number != frame->number ? NULL : frame;
}

// Ticks

struct ps_replay ps_replay_start(struct ps_frame_log *log)
{
    ps_spool_rewind(&log->store->records);
    return (struct ps_replay){.log = log, .capture = 1};
}

bool ps_replay_end(struct ps_replay *replay, struct ps_error *error)
{
    free(replay->samples);
    free(replay->stack_starts);
    ps_buffer_free(&replay->stacks);
    return ps_frame_log_check(replay->log, error);
}

static inline struct ps_short_stack stack_at(const struct ps_replay *replay, uint32_t id)
{
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a stack is spooled before the ticks that use it
    const struct ps_stored_stack *head = (const void *)(replay->stacks.bytes + replay->stack_starts[id]);
    const bool is_subject = head->thread == replay->log->store->captures[replay->capture - 1].subject;
    return (struct ps_short_stack){is_subject ? PS_SUBJECT_THREAD : head->thread, head->depth,
                                   (const void *)(head + 1), head->ends_outside};
}

struct ps_short_stack ps_replay_stack(const struct ps_replay *replay, uint32_t id)
{
    return stack_at(replay, id);
}

// The one test of whether a sample waits, for streams that do not say. See count_address in log.c.
static enum ps_activity guess_activity(const struct ps_frame_store *store, uint32_t address)
{
    const struct ps_address_count *count = ps_map_value(store->addresses, address);
    const bool waits = !store->has_wait_flags && count->repeated >= 2 && count->repeated >= count->seen / 4;
    return waits ? PS_WAITING : PS_RUNNING;
}

static void read_tick(struct ps_replay *replay, struct ps_text bytes)
{
    struct ps_stored_tick head;
    memcpy(&head, bytes.bytes, sizeof head);
    replay->time_us = head.time_us;
    replay->axis_us = head.axis_us;
    const size_t most = (bytes.length - sizeof head) / sizeof(struct ps_stored_sample);
    if (most > replay->capacity)
        replay->samples = ps_grow(replay->samples, &replay->capacity, most, sizeof *replay->samples);
    replay->count = 0;
    replay->subject = NULL;
    for (size_t at = sizeof head; at < bytes.length;) {
        struct ps_stored_sample stored;
        memcpy(&stored, bytes.bytes + at, sizeof stored);
        at += sizeof stored + stored.has_facts * sizeof(struct ps_outside_facts);
        const struct ps_short_stack stack = stack_at(replay, stored.stack);
        const bool is_subject = stack.thread == PS_SUBJECT_THREAD;
        if (!is_subject && (replay->skips_others || stored.is_left_out))
            continue;
        const bool is_guessed = stored.activity == PS_STORED_IN_SYSTEM;
        struct ps_logged_sample *sample = &replay->samples[replay->count++];
        *sample = (struct ps_logged_sample){.stack = stack,
                                            .stack_id = stored.stack,
                                            .activity =
                                                is_guessed ? guess_activity(replay->log->store, stored.detail)
                                                           : (enum ps_activity)stored.activity,
                                            .owner_tid = is_guessed ? 0 : stored.detail,
                                            .has_run = stored.has_run,
                                            .is_left_out = stored.is_left_out};
        if (stored.has_facts)
            memcpy(&sample->outside, bytes.bytes + at - sizeof sample->outside, sizeof sample->outside);
        if (is_subject)
            replay->subject = sample;
    }
}

static void warn_of_forgetting(const struct ps_replay *replay)
{
    if (replay->before_forgetting)
        replay->before_forgetting(replay->context);
}

static void take_stack(struct ps_replay *replay, struct ps_text bytes)
{
    replay->stack_starts = ps_grow(replay->stack_starts, &replay->stack_capacity, replay->stack_count + 1,
                                   sizeof *replay->stack_starts);
    replay->stack_starts[replay->stack_count++] = replay->stacks.length;
    ps_buffer_add(&replay->stacks, bytes);
}

bool ps_replay_next(struct ps_replay *replay, uint64_t first, uint64_t end)
{
    struct ps_frame_store *store = replay->log->store;
    for (struct ps_spooled record;
         first < end && replay->next < end && ps_spool_next(&store->records, &record);) {
        if (record.kind == PS_STORED_STACK) {
            take_stack(replay, record.bytes);
        } else if (record.kind == PS_STORED_RESTART) {
            warn_of_forgetting(replay);
            replay->stack_count = replay->stacks.length = 0;
        } else if (replay->next++ >= first) {
            replay->index = replay->next - 1;
            for (; replay->index >= store->captures[replay->capture - 1].end; replay->capture++)
                warn_of_forgetting(replay);
            read_tick(replay, record.bytes);
            return true;
        }
    }
    return false;
}

// Slow frames

enum { MOST_TICKS = 512, MOST_LABELS = 1 << 21 }; // that one slow frame keeps

// The samples of a slow frame, with their own copy of each stack.
struct gathering {
    struct ps_logged_sample *samples;
    size_t count, capacity;
    struct ps_buffer labels;
};

static void gather_tick(struct gathering *gathering, const struct ps_replay *replay, uint64_t tick)
{
    if (gathering->labels.length / sizeof(uint32_t) > MOST_LABELS || gathering->count > MOST_LABELS / 8)
        return;
    gathering->samples = ps_grow(gathering->samples, &gathering->capacity, gathering->count + replay->count,
                                 sizeof *gathering->samples);
    for (const struct ps_logged_sample *sample = replay->samples; sample < replay->samples + replay->count;
         sample++) {
        gathering->samples[gathering->count] = *sample;
        gathering->samples[gathering->count++].tick = (uint32_t)tick;
        ps_buffer_add(&gathering->labels, (struct ps_text){(const char *)sample->stack.labels,
                                                           sample->stack.depth * sizeof(uint32_t)});
    }
}

// `limit` is the index of the next slow frame's first tick.
static void gather_frame(struct gathering *gathering, struct ps_replay *replay, struct ps_logged_frame *frame,
                         uint64_t limit)
{
    const struct ps_video_frame *video = &frame->video;
    const uint64_t stride = (video->end - video->first) / MOST_TICKS + 1;
    gathering->count = gathering->labels.length = 0;
    while (ps_replay_next(replay, video->first, video->end)) {
        frame->subject_samples += replay->subject != NULL;
        if ((replay->index - video->first) % stride == 0)
            gather_tick(gathering, replay, (replay->index - video->first) / stride);
    }
    frame->count = gathering->count;
    limit = PS_MIN(limit, replay->log->store->captures[video->capture - 1].end);
    if (ps_replay_next(replay, video->end + 1, PS_MIN(video->end + 2, limit)))
        gather_tick(gathering, replay, 0);
    const uint32_t *labels = (const void *)gathering->labels.bytes;
    for (size_t i = 0; i < gathering->count; i++) {
        gathering->samples[i].stack.labels = labels;
        labels += gathering->samples[i].stack.depth;
    }
    frame->samples = gathering->samples;
    frame->after_count = gathering->count - frame->count;
    frame->after = frame->after_count ? &gathering->samples[frame->count] : NULL;
}

bool ps_frame_log_visit_slow(struct ps_frame_log *log,
                             void (*visit)(void *context, const struct ps_logged_frame *frame), void *context,
                             struct ps_error *error)
{
    struct ps_replay replay = ps_replay_start(log);
    struct gathering gathering = {0};
    struct ps_video_frame next;
    ps_spool_rewind(&log->slow_frames);
    for (bool has_next = next_slow(log, &next); has_next;) {
        struct ps_logged_frame frame = {.video = next};
        has_next = next_slow(log, &next);
        gather_frame(&gathering, &replay, &frame, has_next ? next.first : UINT64_MAX);
        visit(context, &frame);
    }
    free(gathering.samples);
    ps_buffer_free(&gathering.labels);
    return ps_replay_end(&replay, error);
}
