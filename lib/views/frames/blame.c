// What each function costs in ordinary frames and in slow ones, and which is to blame for each slow frame.
//
// One pass measures the ordinary frames, and a second finds each function's excess over that in each slow
// frame. Suppose main and Update both took 40 ms more than usual, LoadTexture 35 ms more and Inflate 15 ms
// more. The culprit is LoadTexture: the deepest function that still has over half of the largest excess.
//
// This is not ps-why's search for causes, which judges all slow frames together, samples the longest of them,
// and may name none. Here every frame gets a function, from all of its own samples and from nothing else.
#include "model.h"

#include "profstream/base/alloc.h"
#include "profstream/base/sorter.h"

#include <math.h>

enum { SORTED_AT_ONCE = 1 << 17 }; // slow frames, which take 16 MB to sort

// A function in the present slow frame.
struct suspect {
    uint64_t samples, depths;
};

struct inquiry {
    struct ps_frames *frames;
    bool judges_slow; // the first pass learns what is ordinary
    struct ps_stack_reader stacks;

    struct suspect *suspects; // by label
    uint32_t *seen;
    size_t seen_count;
    struct ps_sorter *slow_frames;
};

// Returns the group of a frame that this pass counts, or NULL.
static struct ps_frame_group *group_of(const struct inquiry *inquiry, const struct ps_video_frame *frame)
{
    struct ps_frames *frames = inquiry->frames;
    if (ps_frames_is_slow(frames, frame))
        return inquiry->judges_slow ? &frames->slow : NULL;
    // A frame with no tick would only water down the costs of the others.
    return !inquiry->judges_slow && frame->kind == PS_FRAME_WHOLE && frame->ticks > 0 ? &frames->ordinary
                                                                                      : NULL;
}

static double sample_us(const struct ps_video_frame *frame)
{
    return (double)frame->us / (double)frame->ticks;
}

static void count_sample(struct inquiry *inquiry, const struct ps_video_frame *frame, uint32_t id)
{
    const struct ps_frame_group *group = group_of(inquiry, frame);
    if (!group || id >= inquiry->stacks.count)
        return;
    const struct ps_spooled_stack stack = ps_stack_reader_stack(&inquiry->stacks, id);
    const double us = sample_us(frame);
    group->costs[stack.labels[stack.count - 1]].self += us;
    for (size_t i = 0; i < stack.count; i++)
        group->costs[stack.labels[i]].inclusive += us;
    for (size_t i = stack.count; inquiry->judges_slow && i-- > 0;) {
        struct suspect *suspect = &inquiry->suspects[stack.labels[i]];
        if (suspect->samples++ == 0)
            inquiry->seen[inquiry->seen_count++] = stack.labels[i];
        suspect->depths += stack.depths[i];
    }
}

static void visit_record(void *context, const struct ps_video_frame *frame, const struct ps_spooled *record)
{
    struct inquiry *inquiry = context;
    if (record->kind == PS_KEPT_SUBJECT) {
        uint32_t id;
        memcpy(&id, record->bytes.bytes, sizeof id);
        count_sample(inquiry, frame, id);
    } else {
        ps_stack_reader_take(&inquiry->stacks, record);
    }
}

static double excess_us(const struct inquiry *inquiry, const struct ps_video_frame *frame, uint32_t label)
{
    const struct ps_frame_group *ordinary = &inquiry->frames->ordinary;
    return (double)inquiry->suspects[label].samples * sample_us(frame) -
           ps_ratio(ordinary->costs[label].inclusive, ordinary->count);
}

static uint32_t find_culprit(const struct inquiry *inquiry, const struct ps_video_frame *frame)
{
    double most_us = -INFINITY, deepest = 0;
    for (size_t i = 0; i < inquiry->seen_count; i++)
        most_us = fmax(most_us, excess_us(inquiry, frame, inquiry->seen[i]));
    uint32_t culprit = PS_NO_ID;
    for (size_t i = 0; i < inquiry->seen_count; i++) {
        const uint32_t label = inquiry->seen[i];
        const double us = excess_us(inquiry, frame, label);
        const double depth =
            ps_ratio((double)inquiry->suspects[label].depths, inquiry->suspects[label].samples);
        if ((us > most_us / 2 || us >= most_us) && depth > deepest) {
            culprit = label;
            deepest = depth;
        }
    }
    return culprit;
}

static void list_slow(struct inquiry *inquiry, const struct ps_video_frame *frame)
{
    struct ps_frames *frames = inquiry->frames;
    const uint32_t culprit = find_culprit(inquiry, frame);
    const uint64_t there = culprit == PS_NO_ID ? 0 : inquiry->suspects[culprit].samples;
    const struct ps_slow_frame slow = {
        .number = frame->number,
        .start_us = frame->start_us,
        .us = frame->us,
        .axis_us = frame->axis_us,
        .samples = frame->samples,
        .capture = frame->capture,
        .function = culprit,
        .percent = (float)ps_percent(there, frame->samples),
        .is_partial = frame->kind == PS_FRAME_PARTIAL || ps_frames_judges_work(frames),
    };
    ps_sorter_add(inquiry->slow_frames, &slow);
    frames->slow_partial += slow.is_partial;
    while (inquiry->seen_count > 0)
        inquiry->suspects[inquiry->seen[--inquiry->seen_count]] = (struct suspect){0};
}

static void end_frame(void *context, const struct ps_video_frame *frame)
{
    struct inquiry *inquiry = context;
    struct ps_frame_group *group = group_of(inquiry, frame);
    if (!group)
        return;
    if (inquiry->judges_slow)
        list_slow(inquiry, frame);
    group->count++;
    group->us += frame->us;
}

static bool read_key(const void *item, size_t index, uint64_t *part)
{
    const struct ps_slow_frame *frame = item;
    const uint64_t key[] = {~frame->us, frame->axis_us, frame->number};
    *part = key[index];
    return index + 1 < PS_COUNT(key);
}

bool ps_frames_blame(struct ps_frames *frames, struct ps_error *error)
{
    const size_t labels = (size_t)ps_label_table_count(frames->labels) + 1;
    frames->ordinary.costs = ps_alloc(labels, sizeof(struct ps_frame_cost));
    frames->slow.costs = ps_alloc(labels, sizeof(struct ps_frame_cost));
    struct inquiry inquiry = {.frames = frames,
                              .suspects = ps_alloc(labels, sizeof(struct suspect)),
                              .seen = ps_alloc(labels, sizeof(uint32_t))};
    inquiry.slow_frames = ps_sorter_create((struct ps_sorter_options){
        sizeof(struct ps_slow_frame), read_key, frames->options.draws ? UINT64_MAX : ps_frames_top(frames),
        SORTED_AT_ONCE});
    const struct ps_frames_visitor visitor = {&inquiry, visit_record, end_frame};
    bool ok = ps_frames_replay(frames, visitor, error);
    inquiry.judges_slow = true;
    ok = ok && ps_frames_replay(frames, visitor, error);
    ps_sorter_finish(inquiry.slow_frames, &frames->slowest);
    ps_spool_next_into(&frames->slowest, &frames->worst, sizeof frames->worst);
    ps_stack_reader_free(&inquiry.stacks);
    free(inquiry.suspects);
    free(inquiry.seen);
    return ok && ps_spool_check(&frames->slowest, error);
}
