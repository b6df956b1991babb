// Reading the frame log back: counting all of its samples, and handing out the slow frames.
#include "frame_log_store.h"

#include "profstream/base/alloc.h"

enum { MOST_TICKS = 512, MOST_LABELS = 1 << 21 }; // that one slow frame keeps

struct replay {
    struct ps_frame_log *log;
    struct ps_stack_reader stacks;
};

static struct replay start_replay(struct ps_frame_log *log)
{
    ps_spool_rewind(&log->store->records);
    ps_spool_rewind(&log->timing.frames);
    return (struct replay){.log = log};
}

static bool end_replay(struct replay *replay, struct ps_error *error)
{
    ps_stack_reader_free(&replay->stacks);
    return ps_spool_check(&replay->log->store->records, error) &&
           ps_spool_check(&replay->log->timing.frames, error);
}

static bool next_record(const struct replay *replay, const struct ps_video_frame *frame,
                        struct ps_spooled *record)
{
    struct ps_spool *records = &replay->log->store->records;
    return records->count < frame->end && ps_spool_next(records, record);
}

static struct ps_short_stack stack_of(const struct replay *replay, size_t id)
{
    const struct ps_spooled_stack stack = ps_stack_reader_stack(&replay->stacks, id);
    return (struct ps_short_stack){stack.thread, stack.count, stack.labels};
}

// Returns false if the record is no sample.
static bool read_sample(const struct replay *replay, const struct ps_spooled *record,
                        struct ps_stored_sample *sample, enum ps_activity *activity)
{
    if (record->kind > PS_STORED_IN_SYSTEM)
        return false;
    memcpy(sample, record->bytes.bytes, sizeof *sample);
    if (record->kind == PS_STORED_IN_SYSTEM) {
        const struct ps_frame_log_store *store = replay->log->store;
        const struct ps_address_count *count = ps_map_value(store->addresses, sample->detail);
        const bool waits =
            !store->has_wait_flags && count->repeated >= 2 && count->repeated >= count->seen / 4;
        *activity = waits ? PS_WAITING : PS_RUNNING;
        sample->detail = 0;
    } else {
        *activity = (enum ps_activity)record->kind;
    }
    return sample->stack < replay->stacks.count;
}

// Counting

// The samples of each stack that are not yet in the log's counts.
struct tally {
    struct stack_samples {
        uint64_t in[2][PS_ACTIVITIES]; // ordinary frames and slow ones
    } * stacks;
    size_t count, capacity;
};

static bool flush_counts(const struct replay *replay, struct tally *tally, struct ps_error *error)
{
    struct ps_frame_log *log = replay->log;
    for (size_t id = 0; id < tally->count; id++) {
        const struct ps_short_stack stack = stack_of(replay, id);
        for (enum ps_activity activity = 0; activity < PS_ACTIVITIES; activity++) {
            const uint64_t ordinary = tally->stacks[id].in[0][activity];
            const uint64_t slow = tally->stacks[id].in[1][activity];
            if (ordinary)
                ps_stack_counts_add(&log->ordinary, &stack, activity, ordinary);
            if (slow)
                ps_stack_counts_add(&log->slow, &stack, activity, slow);
        }
    }
    tally->count = 0;
    return ps_label_table_check(
        log->labels, ps_stack_counts_bytes(&log->ordinary) + ps_stack_counts_bytes(&log->slow), error);
}

bool ps_frame_log_count(struct ps_frame_log *log, struct ps_error *error)
{
    struct replay replay = start_replay(log);
    struct tally tally = {0};
    bool ok = true;
    for (struct ps_video_frame frame; ok && ps_frame_times_next(&log->timing, &frame);) {
        const bool is_slow = ps_frame_is_slow(&log->timing, &frame);
        const bool is_counted = is_slow || frame.kind == PS_FRAME_WHOLE || !log->has_frames;
        for (struct ps_spooled record; ok && next_record(&replay, &frame, &record);) {
            struct ps_stored_sample sample;
            enum ps_activity activity;
            if (read_sample(&replay, &record, &sample, &activity)) {
                tally.stacks = ps_extend(tally.stacks, &tally.count, &tally.capacity, replay.stacks.count,
                                         sizeof *tally.stacks);
                tally.stacks[sample.stack].in[is_slow][activity] += is_counted;
                continue;
            }
            if (ps_stack_reader_restarts_at(&record))
                ok = flush_counts(&replay, &tally, error);
            ps_stack_reader_take(&replay.stacks, &record);
        }
    }
    ok = ok && flush_counts(&replay, &tally, error);
    free(tally.stacks);
    return end_replay(&replay, error) && ok;
}

// The slow frames

// A slow frame, with its own copy of each stack. It is handed out once the ticks after it have been read.
struct gathering {
    void (*visit)(void *context, const struct ps_logged_frame *frame);
    void *context;
    bool is_pending;
    struct ps_logged_frame frame;
    struct ps_logged_sample *samples;
    size_t count, capacity;
    struct ps_buffer labels;
    uint64_t ticks; // read so far: of the frame, and then after it
};

static void gather(struct gathering *gathering, struct ps_logged_sample sample)
{
    if (gathering->labels.length / sizeof(uint32_t) > MOST_LABELS || gathering->count > MOST_LABELS / 8)
        return;
    gathering->samples =
        ps_grow(gathering->samples, &gathering->capacity, gathering->count + 1, sizeof sample);
    gathering->samples[gathering->count++] = sample;
    ps_buffer_add(&gathering->labels,
                  (struct ps_text){(const char *)sample.stack.labels, sample.stack.depth * sizeof(uint32_t)});
}

static void hand_out(struct gathering *gathering)
{
    if (!gathering->is_pending)
        return;
    const uint32_t *labels = (const void *)gathering->labels.bytes;
    for (size_t i = 0; i < gathering->count; i++) {
        gathering->samples[i].stack.labels = labels;
        labels += gathering->samples[i].stack.depth;
    }
    gathering->frame.samples = gathering->samples;
    gathering->frame.after_count = gathering->count - gathering->frame.count;
    gathering->frame.after =
        gathering->frame.after_count ? &gathering->samples[gathering->frame.count] : NULL;
    gathering->visit(gathering->context, &gathering->frame);
    gathering->is_pending = false;
    gathering->count = gathering->labels.length = 0;
}

static void read_frame(struct replay *replay, struct gathering *gathering, const struct ps_video_frame *frame,
                       bool is_slow)
{
    for (struct ps_spooled record; next_record(replay, frame, &record);) {
        ps_stack_reader_take(&replay->stacks, &record);
        if (!gathering->is_pending)
            continue;
        const uint64_t stride = gathering->frame.stride;
        const bool is_wanted = is_slow ? gathering->ticks % stride == 0 : gathering->ticks == 1;
        struct ps_stored_sample sample;
        enum ps_activity activity;
        if (is_wanted && read_sample(replay, &record, &sample, &activity))
            gather(gathering,
                   (struct ps_logged_sample){stack_of(replay, sample.stack), activity, sample.detail,
                                             (uint32_t)(gathering->ticks / stride)});
        gathering->ticks += record.kind == PS_STORED_TICK;
        if (!is_slow && gathering->ticks == 2)
            hand_out(gathering);
    }
}

bool ps_frame_log_visit_slow(struct ps_frame_log *log,
                             void (*visit)(void *context, const struct ps_logged_frame *frame), void *context,
                             struct ps_error *error)
{
    struct replay replay = start_replay(log);
    struct gathering gathering = {.visit = visit, .context = context};
    for (struct ps_video_frame frame; ps_frame_times_next(&log->timing, &frame);) {
        const bool is_slow = ps_frame_is_slow(&log->timing, &frame);
        if (is_slow || frame.capture != gathering.frame.video.capture)
            hand_out(&gathering);
        if (is_slow) {
            gathering.frame = (struct ps_logged_frame){frame, .stride = frame.samples / MOST_TICKS + 1};
            gathering.is_pending = true;
            gathering.ticks = 0;
        }
        read_frame(&replay, &gathering, &frame, is_slow);
        if (is_slow) {
            gathering.frame.count = gathering.count;
            gathering.ticks = 0;
        }
    }
    hand_out(&gathering);
    free(gathering.samples);
    ps_buffer_free(&gathering.labels);
    return end_replay(&replay, error);
}
