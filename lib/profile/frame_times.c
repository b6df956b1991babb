// Finding where frames start and end, and how long they took.
#include "profstream/profile/frame_times.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/sample.h"
#include "profstream/table/table.h"

void ps_cutter_free(struct ps_cutter *cutter)
{
    ps_spool_free(&cutter->frames);
    ps_map_destroy(cutter->times);
}

static void count_whole(struct ps_cutter *cutter, uint64_t us, uint64_t count)
{
    if (!cutter->times)
        cutter->times = ps_map_create(sizeof(uint64_t));
    *(uint64_t *)ps_map_at(cutter->times, PS_KEY(us)) += count;
    cutter->whole += count;
    cutter->whole_us += us * count;
}

static void open_frame(struct ps_cutter *cutter, const struct ps_cut_tick *tick, bool saw_start)
{
    cutter->frame = (struct ps_frame){.number = tick->frame,
                                      .start_us = tick->time_us,
                                      .axis_us = cutter->axis_us,
                                      .ticks = 1,
                                      .kind = saw_start ? PS_FRAME_WHOLE : PS_FRAME_PARTIAL,
                                      .capture = cutter->captures};
}

// The frame lasted for `tail_us` after its last tick.
static void close_frame(struct ps_cutter *cutter, uint64_t tail_us, uint64_t end)
{
    struct ps_frame *frame = &cutter->frame;
    frame->us = cutter->last.time_us - frame->start_us + tail_us;
    frame->end = end;
    if (frame->number == PS_NO_FRAME)
        frame->kind = PS_FRAME_NONE;
    if (frame->kind == PS_FRAME_WHOLE)
        count_whole(cutter, frame->us, 1);
    cutter->partial += frame->kind == PS_FRAME_PARTIAL;
    ps_spool_add(&cutter->frames, 0, PS_KEY(*frame));
}

static uint64_t usual_step_us(const struct ps_cutter *cutter)
{
    return cutter->steps ? cutter->steps_us / cutter->steps : 0;
}

// Ends a frame whose end was not seen. Its last tick counts for a usual step.
static void cut_short(struct ps_cutter *cutter, uint64_t end)
{
    if (cutter->frame.kind == PS_FRAME_WHOLE)
        cutter->frame.kind = PS_FRAME_PARTIAL;
    close_frame(cutter, usual_step_us(cutter), end);
}

// The frames that the count passed between two ticks share that step equally.
static void advance(struct ps_cutter *cutter, const struct ps_cut_tick *tick, uint64_t step_us)
{
    const uint64_t unseen = tick->frame - cutter->last.frame - 1, each_us = step_us / (unseen + 1);
    close_frame(cutter, step_us - unseen * each_us, tick->first_record);
    if (unseen)
        count_whole(cutter, each_us, unseen);
    cutter->unseen += unseen;
    open_frame(cutter, tick, true);
}

static void follow(struct ps_cutter *cutter, const struct ps_cut_tick *tick)
{
    const struct ps_cut_tick *last = &cutter->last;
    const bool is_in_order = tick->tick >= last->tick && tick->time_us >= last->time_us;
    const uint64_t ticks = is_in_order ? tick->tick - last->tick : 0;
    const uint64_t step_us = is_in_order ? tick->time_us - last->time_us : usual_step_us(cutter);
    const bool advances = tick->frame > last->frame && tick->frame != PS_NO_FRAME;
    cutter->axis_us += step_us;
    cutter->has_advanced |= advances;
    cutter->missing_ticks += ticks > 1 ? ticks - 1 : 0;
    cutter->steps += ticks == 1;
    cutter->steps_us += ticks == 1 ? step_us : 0;
    if (is_in_order && tick->frame == last->frame && (ticks <= 1 || !cutter->counts_boundaries)) {
        cutter->frame.ticks += PS_MAX(ticks, 1);
    } else if (is_in_order && advances && ticks <= 1) {
        advance(cutter, tick, step_us);
    } else {
        cut_short(cutter, tick->first_record);
        open_frame(cutter, tick, false);
    }
}

void ps_cutter_tick(struct ps_cutter *cutter, const struct ps_cut_tick *tick)
{
    if (cutter->is_open) {
        follow(cutter, tick);
    } else {
        cutter->captures++;
        open_frame(cutter, tick, false);
    }
    if (tick->is_in_boundary && !cutter->frame.has_call) {
        cutter->frame.has_call = true;
        cutter->frame.work = (struct ps_frame_part){
            cutter->frame.ticks - 1, tick->time_us - cutter->frame.start_us, tick->first_record};
    }
    cutter->is_open = true;
    cutter->last = *tick;
    cutter->frame.samples += tick->has_subject;
    cutter->ticks_without_subject += !tick->has_subject;
}

void ps_cutter_end_capture(struct ps_cutter *cutter, uint64_t record_count)
{
    if (!cutter->is_open) {
        // Every record belongs to some frame.
        const struct ps_frame none = {.axis_us = cutter->axis_us, .end = record_count};
        ps_spool_add(&cutter->frames, 0, PS_KEY(none));
        return;
    }
    if (cutter->has_advanced) {
        cutter->period_us = PS_MAX(cutter->period_us, ps_ratio((double)cutter->steps_us, cutter->steps));
    } else {
        cutter->frame.kind = PS_FRAME_NONE;
        cutter->frameless_captures++;
    }
    cut_short(cutter, record_count);
    cutter->axis_us += usual_step_us(cutter);
    cutter->is_open = cutter->has_advanced = false;
    cutter->steps = cutter->steps_us = 0;
}

struct bin {
    uint64_t us, count;
};

static int compare_bins(const void *left, const void *right)
{
    return PS_COMPARE(((const struct bin *)left)->us, ((const struct bin *)right)->us);
}

void ps_cutter_percentiles(const struct ps_cutter *cutter, const double *percents, uint64_t *us, size_t count)
{
    const uint32_t bin_count = cutter->times ? ps_map_count(cutter->times) : 0;
    struct bin *bins = ps_alloc((size_t)bin_count + 1, sizeof *bins);
    for (uint32_t i = 0; i < bin_count; i++) {
        memcpy(&bins[i].us, ps_map_key(cutter->times, i).bytes, sizeof bins[i].us);
        bins[i].count = *(const uint64_t *)ps_map_value(cutter->times, i);
    }
    ps_sort(bins, bin_count, sizeof *bins, compare_bins);
    uint64_t reached = bins[0].count;
    for (size_t i = 0, bin = 0; i < count; i++) {
        while (bin + 1 < bin_count && 100 * (double)reached < percents[i] * (double)cutter->whole)
            reached += bins[++bin].count;
        us[i] = bins[bin].us;
    }
    free(bins);
}
