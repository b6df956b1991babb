// Finding where frames start and end, and how long they took.
#include "profstream/profile/frames/times.h"

#include "profstream/base/alloc.h"
#include "profstream/base/figures.h"

void ps_frame_times_free(struct ps_frame_times *timing)
{
    ps_spool_free(&timing->frames);
    ps_map_destroy(timing->histogram);
    free(timing->starts);
}

void ps_frame_times_note(struct ps_frame_times *timing, const struct ps_note *note)
{
    uint64_t tid = 0;
    if (note->kind == PS_NOTE_CAPTURE)
        ps_note_number(note, "main", &timing->main_tid);
    if (note->kind == PS_NOTE_EXIT && ps_note_number(note, "tid", &tid))
        timing->has_exited |= tid == timing->main_tid;
    struct ps_frame_start start;
    if (note->kind != PS_NOTE_FRAME || timing->counts_boundaries ||
        !ps_note_number(note, "number", &start.number) || !ps_note_number(note, "us", &start.us))
        return;
    start.was_hidden = ps_text_is(ps_note_value(note, "hidden"), "1");
    if (timing->next_start == timing->start_count)
        timing->next_start = timing->start_count = 0;
    timing->starts = ps_grow(timing->starts, &timing->start_capacity, timing->start_count + 1, sizeof start);
    timing->starts[timing->start_count++] = start;
}

// Returns the next start that the notes gave, if it is of frame `number` or an earlier one. Otherwise NULL.
static const struct ps_frame_start *take_start(struct ps_frame_times *timing, uint64_t number)
{
    if (number == PS_NO_FRAME || timing->next_start == timing->start_count ||
        timing->starts[timing->next_start].number > number)
        return NULL;
    return &timing->starts[timing->next_start++];
}

static void count_whole(struct ps_frame_times *timing, uint64_t us, uint64_t count)
{
    if (!timing->histogram)
        timing->histogram = ps_map_create(sizeof(uint64_t));
    *(uint64_t *)ps_map_at(timing->histogram, PS_KEY(us)) += count;
    timing->whole += count;
    timing->whole_us += us * count;
}

static void open_frame(struct ps_frame_times *timing, const struct ps_frame_tick *tick, bool saw_start)
{
    timing->frame = (struct ps_video_frame){.number = tick->frame,
                                            .start_us = tick->time_us,
                                            .axis_us = timing->axis_us,
                                            .ticks = 1,
                                            .first = tick->index,
                                            .kind = saw_start ? PS_FRAME_WHOLE : PS_FRAME_PARTIAL,
                                            .capture = timing->captures};
}

static void close_frame(struct ps_frame_times *timing, uint64_t end_us, uint64_t end)
{
    struct ps_video_frame *frame = &timing->frame;
    frame->us = end_us - PS_MIN(end_us, frame->start_us);
    frame->end = end;
    timing->longest_us = PS_MAX(timing->longest_us, frame->us);
    timing->hidden_us += frame->is_hidden ? frame->us : 0;
    if (frame->number == PS_NO_FRAME || frame->is_hidden)
        frame->kind = PS_FRAME_NONE;
    if (frame->kind == PS_FRAME_WHOLE)
        count_whole(timing, frame->us, 1);
    timing->exact += frame->kind == PS_FRAME_WHOLE && frame->is_exact;
    timing->partial += frame->kind == PS_FRAME_PARTIAL;
    ps_spool_add(&timing->frames, 0, PS_KEY(*frame));
}

static uint64_t usual_step_us(const struct ps_frame_times *timing)
{
    return timing->steps ? timing->steps_us / timing->steps : 0;
}

// Ends a frame whose end was not seen. Its last tick counts for a usual step.
static void cut_short(struct ps_frame_times *timing, uint64_t end)
{
    if (timing->frame.kind == PS_FRAME_WHOLE)
        timing->frame.kind = PS_FRAME_PARTIAL;
    close_frame(timing, timing->last.time_us + usual_step_us(timing), end);
}

// The frames that the count passed between two ticks share that step equally.
static void advance(struct ps_frame_times *timing, const struct ps_frame_tick *tick, uint64_t step_us)
{
    const uint64_t unseen = tick->frame - timing->last.frame - 1, each_us = step_us / (unseen + 1);
    timing->frame.is_exact = false;
    close_frame(timing, tick->time_us - unseen * each_us, tick->index);
    if (unseen)
        count_whole(timing, each_us, unseen);
    timing->unseen += unseen;
    open_frame(timing, tick, true);
}

// Returns the place on the axis of a time in the present capture.
static uint64_t axis_at(const struct ps_frame_times *timing, uint64_t us)
{
    const uint64_t sum = timing->axis_us + us;
    return sum - PS_MIN(sum, timing->last.time_us);
}

static void open_exact_frame(struct ps_frame_times *timing, const struct ps_frame_start *start,
                             uint64_t first)
{
    timing->frame = (struct ps_video_frame){.number = start->number,
                                            .start_us = start->us,
                                            .axis_us = axis_at(timing, start->us),
                                            .first = first,
                                            .is_exact = true,
                                            .kind = PS_FRAME_WHOLE,
                                            .capture = timing->captures};
}

// Ends the present frame, and opens the one that a note gave. A note that goes backwards is passed over.
static void pass_start(struct ps_frame_times *timing, const struct ps_frame_start *start, uint64_t end)
{
    const struct ps_video_frame *frame = &timing->frame;
    const bool is_first = frame->number == PS_NO_FRAME;
    if (!is_first && (start->number <= frame->number || (frame->is_exact && start->us < frame->start_us)))
        return;
    timing->frame.is_hidden = start->was_hidden && !is_first;
    if (is_first || start->number == frame->number + 1)
        close_frame(timing, start->us, end);
    else
        cut_short(timing, end);
    timing->has_advanced = true;
    open_exact_frame(timing, start, end);
}

// The notes go on for a moment after the last tick. If they go on for long, a filter has cut the samples
// short, and only the end of the present frame is wanted.
static void pass_last_starts(struct ps_frame_times *timing, uint64_t end)
{
    enum { MOMENT_US = 250000 };
    if (timing->next_start == timing->start_count)
        return;
    const uint64_t last_us = timing->starts[timing->start_count - 1].us;
    if (last_us > timing->last.time_us + 2 * usual_step_us(timing) + MOMENT_US)
        timing->start_count = timing->next_start + 1;
    while (timing->next_start < timing->start_count)
        pass_start(timing, &timing->starts[timing->next_start++], end);
}

// Frames that ended before a capture's first tick are left out, since a filter has taken their samples.
static void open_capture(struct ps_frame_times *timing, const struct ps_frame_tick *tick)
{
    timing->captures++;
    open_frame(timing, tick, false);
    for (const struct ps_frame_start *start; (start = take_start(timing, tick->frame));) {
        if (start->number != tick->frame || start->us > tick->time_us || timing->frame.is_exact)
            continue;
        timing->last = *tick;
        timing->axis_us += tick->time_us - start->us;
        open_exact_frame(timing, start, tick->index);
        timing->frame.ticks = 1;
    }
}

static void follow(struct ps_frame_times *timing, const struct ps_frame_tick *tick)
{
    const struct ps_frame_tick *last = &timing->last;
    const bool is_in_order = tick->tick >= last->tick && tick->time_us >= last->time_us;
    const uint64_t ticks = is_in_order ? tick->tick - last->tick : 0;
    const uint64_t step_us = is_in_order ? tick->time_us - last->time_us : usual_step_us(timing);
    const bool advances = tick->frame > last->frame && tick->frame != PS_NO_FRAME;
    for (const struct ps_frame_start *start; is_in_order && (start = take_start(timing, tick->frame));)
        pass_start(timing, start, tick->index);
    const bool has_passed_start = timing->frame.ticks == 0;
    timing->axis_us += step_us;
    timing->has_advanced |= advances;
    timing->missing_ticks += ticks > 1 ? ticks - 1 : 0;
    timing->steps += ticks == 1;
    timing->steps_us += ticks == 1 ? step_us : 0;
    if (has_passed_start && tick->frame == timing->frame.number) {
        timing->frame.ticks = 1;
    } else if (is_in_order && tick->frame == last->frame && (ticks <= 1 || !timing->counts_boundaries)) {
        timing->frame.ticks += PS_MAX(ticks, 1);
    } else if (is_in_order && advances && ticks <= 1 && !has_passed_start) {
        advance(timing, tick, step_us);
    } else {
        cut_short(timing, tick->index);
        open_frame(timing, tick, false);
    }
}

void ps_frame_times_end_tick(struct ps_frame_times *timing)
{
    const struct ps_frame_tick *tick = &timing->tick;
    timing->is_in_tick = false;
    // Only the subject thread can show a boundary, so a tick without it belongs to no frame.
    if (timing->counts_boundaries && !tick->has_subject)
        timing->tick.frame = PS_NO_FRAME;
    if (timing->is_open)
        follow(timing, tick);
    else
        open_capture(timing, tick);
    if (tick->is_in_boundary && !timing->frame.has_call) {
        timing->frame.has_call = true;
        timing->frame.work = (struct ps_frame_part){timing->frame.ticks - 1,
                                                    tick->time_us - timing->frame.start_us, tick->index};
    }
    timing->is_open = true;
    timing->last = *tick;
    timing->tick_count++;
}

void ps_frame_times_end_capture(struct ps_frame_times *timing)
{
    if (!timing->is_open) {
        timing->next_start = timing->start_count;
        timing->has_exited = false;
        return;
    }
    pass_last_starts(timing, timing->tick_count);
    if (timing->has_advanced) {
        timing->period_us = PS_MAX(timing->period_us, ps_ratio((double)timing->steps_us, timing->steps));
    } else {
        timing->frame.kind = PS_FRAME_NONE;
        timing->frameless_captures++;
    }
    timing->frame.is_exit = timing->has_exited;
    cut_short(timing, timing->tick_count);
    timing->axis_us = PS_MAX(timing->axis_us + usual_step_us(timing), timing->frame.axis_us);
    timing->is_open = timing->has_advanced = timing->has_exited = false;
    timing->steps = timing->steps_us = 0;
}

struct bin {
    uint64_t us, count;
};

static int compare_bins(const void *left, const void *right)
{
    return PS_COMPARE(((const struct bin *)left)->us, ((const struct bin *)right)->us);
}

void ps_frame_times_percentiles(const struct ps_frame_times *timing, const double *percents, uint64_t *us,
                                size_t count)
{
    const uint32_t bin_count = timing->histogram ? ps_map_count(timing->histogram) : 0;
    struct bin *bins = ps_alloc((size_t)bin_count + 1, sizeof *bins);
    for (uint32_t i = 0; i < bin_count; i++) {
        memcpy(&bins[i].us, ps_map_key(timing->histogram, i).bytes, sizeof bins[i].us);
        bins[i].count = *(const uint64_t *)ps_map_value(timing->histogram, i);
    }
    ps_sort(bins, bin_count, sizeof *bins, compare_bins);
    uint64_t reached = bins[0].count;
    for (size_t i = 0, bin = 0; i < count; i++) {
        while (bin + 1 < bin_count && 100 * (double)reached < percents[i] * (double)timing->whole)
            reached += bins[++bin].count;
        us[i] = bins[bin].us;
    }
    free(bins);
}

double ps_frame_times_low_rate(const struct ps_frame_times *timing)
{
    const uint64_t slowest = timing->whole / 100;
    if (slowest == 0 || !ps_frame_times_are_exact(timing))
        return 0;
    const double percent = 100 * ((double)(timing->whole - slowest) + 0.5) / (double)timing->whole;
    uint64_t us;
    ps_frame_times_percentiles(timing, &percent, &us, 1);
    return ps_ratio(1e6, us);
}

double ps_frame_times_mean_us(const struct ps_frame_times *timing, double most_us)
{
    double sum_us = 0;
    uint64_t frames = 0;
    for (uint32_t id = 0; timing->histogram && id < ps_map_count(timing->histogram); id++) {
        const double us = (double)*(const uint64_t *)ps_map_key_struct(timing->histogram, id);
        const uint64_t count = *(const uint64_t *)ps_map_value(timing->histogram, id);
        if (us <= most_us) {
            sum_us += us * (double)count;
            frames += count;
        }
    }
    return ps_ratio(sum_us, frames);
}

void ps_frame_times_leave_out(struct ps_frame_times *timing, const struct ps_video_frame *frame)
{
    if (frame->kind != PS_FRAME_WHOLE)
        return;
    --*(uint64_t *)ps_map_at(timing->histogram, PS_KEY(frame->us));
    timing->whole--;
    timing->whole_us -= frame->us;
    timing->exact -= frame->is_exact;
}
