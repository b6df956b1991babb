// Reading a stream into frames, and deciding what is slow.
#include "model.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>
#include <math.h>

// Keeping samples

// Returns the stack less a leaf that is outside the program.
static struct ps_text functions_of(const struct ps_sample *sample)
{
    struct ps_text stack = sample->stack;
    if (sample->flags & PS_FLAG_OUTSIDE)
        ps_stack_pop(&stack);
    return stack.bytes ? stack : ps_text_of(PS_LABEL_NO_CALLER);
}

static struct ps_sample without_outside_leaf(const struct ps_sample *sample)
{
    struct ps_sample inside = *sample;
    if (sample->flags & PS_FLAG_OUTSIDE)
        ps_sample_set_stack(&inside, functions_of(sample));
    return inside;
}

// Spools the sample as a stack id. A stack's labels are spooled once, before its first sample.
static void keep_subject(struct ps_frames *frames, const struct ps_sample *sample)
{
    const struct ps_sample inside = without_outside_leaf(sample);
    bool is_new;
    const uint32_t id = ps_stack_table_add(frames->stacks, 0, &inside, &is_new);
    if (is_new) {
        const struct ps_stack stack = ps_stack_table_stack(frames->stacks, id);
        ps_stack_writer_add(&frames->stack_writer, &frames->kept, id, 0, stack.frames, stack.depth);
    }
    ps_spool_add(&frames->kept, PS_KEPT_SUBJECT, PS_KEY(id));
}

static void keep_sight(struct ps_frames *frames, const struct ps_sample *sample,
                       const struct ps_thread_info *thread)
{
    struct ps_text stack = functions_of(sample);
    const struct ps_sight sight = {sample->time_us, ps_label_table_add(frames->labels, ps_stack_pop(&stack)),
                                   (uint16_t)thread->index, (sample->flags & PS_FLAG_OUTSIDE) != 0};
    ps_spool_add(&frames->kept, PS_KEPT_SIGHT, PS_KEY(sight));
}

static bool needs_blame(const struct ps_frames *frames)
{
    return !frames->options.selects || frames->options.draws;
}

// Following ticks

static void visit_sample(void *context, const struct ps_sample *sample, const struct ps_thread_info *thread,
                         bool is_subject)
{
    struct ps_frames *frames = context;
    ps_frame_times_sample(&frames->timing, sample, is_subject, frames->kept.count);
    if (frames->boundary.query && is_subject)
        ps_boundary_update(&frames->boundary, sample->stack, &frames->timing.tick);
    else if (frames->boundary.query)
        ps_query_glance(frames->boundary.query, sample->stack);
    if (ps_is_left_out(sample))
        return;
    if (is_subject && needs_blame(frames))
        keep_subject(frames, ps_trimmer_sample(frames->trimmer, sample));
    if (frames->options.draws)
        keep_sight(frames, ps_trimmer_sample(frames->trimmer, sample), thread);
    if (frames->options.selects)
        ps_spool_add(&frames->kept, PS_KEPT_LINE, sample->line);
}

static void end_tick(void *context)
{
    struct ps_frames *frames = context;
    ps_frame_times_end_tick(&frames->timing);
}

static void end_capture(struct ps_frames *frames)
{
    ps_tick_tracker_end(frames->ticks);
    const bool has_samples = frames->timing.is_open;
    ps_frame_times_end_capture(&frames->timing, frames->kept.count);
    if (has_samples)
        ps_spool_add(&frames->kept, PS_KEPT_END_CAPTURE, (struct ps_text){0});
    frames->boundary.frame = frames->boundary.calls.present = frames->boundary.work.present = 0;
}

static bool check_spools(const struct ps_frames *frames, struct ps_error *error)
{
    return ps_spool_check(&frames->kept, error) && ps_spool_check(&frames->slowest, error) &&
           ps_spool_check(&frames->timing.frames, error);
}

static bool take_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    struct ps_frames *frames = context;
    uint64_t dropped = 0;
    if (note->kind == PS_NOTE_START)
        end_capture(frames);
    ps_frame_times_note(&frames->timing, note);
    ps_trimmer_note(frames->trimmer, note);
    if (note->kind == PS_NOTE_RECORDED && ps_note_number(note, "dropped", &dropped))
        frames->has_dropped |= dropped > 0;
    // An earlier selection's span no longer holds.
    if (frames->options.selects && note->kind != PS_NOTE_SPAN)
        ps_spool_add(&frames->kept, PS_KEPT_NOTE, note->line);
    if (!ps_tick_tracker_note(frames->ticks, note, error))
        return false;
    if (frames->boundary.query)
        ps_query_note(frames->boundary.query, note);
    return true;
}

static bool take_sample(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    const struct ps_frames *frames = context;
    if (!ps_label_table_check(frames->labels, 0, error) ||
        !ps_tick_tracker_sample(frames->ticks, sample, error))
        return false;
    // ps_frames_finish gives the cause.
    if (!(frames->kept.file.failure || frames->timing.frames.file.failure))
        return true;
    return ps_fail(error, "stopped reading here");
}

static bool expect(void *context, const struct ps_sample *sample)
{
    const struct ps_frames *frames = context;
    const struct ps_sample inside = without_outside_leaf(sample);
    const bool trimmer_gains = ps_trimmer_expect(frames->trimmer, sample);
    return ps_stack_table_expect(frames->stacks, 0, &inside) || trimmer_gains;
}

struct ps_sink ps_frames_sink(struct ps_frames *frames)
{
    return (struct ps_sink){frames, take_note, take_sample, .ignores_words = true, .expect = expect};
}

struct ps_frames *ps_frames_create(const struct ps_frames_options *options)
{
    struct ps_frames *frames = ps_alloc(1, sizeof *frames);
    frames->options = *options;
    frames->overview = ps_overview_create();
    frames->ticks = ps_tick_tracker_create(frames->overview, options->subject,
                                           (struct ps_tick_visitor){frames, visit_sample, end_tick});
    frames->trimmer = ps_trimmer_create(&options->style);
    frames->labels = ps_label_table_create();
    frames->stacks = ps_stack_table_create((struct ps_stack_options){frames->labels, .is_bounded = true});
    frames->boundary.query = options->boundary ? ps_query_create(options->boundary, frames->overview) : NULL;
    frames->timing.counts_boundaries = options->boundary != NULL;
    return frames;
}

void ps_frames_destroy(struct ps_frames *frames)
{
    if (!frames)
        return;
    ps_tick_tracker_destroy(frames->ticks);
    ps_overview_destroy(frames->overview);
    ps_label_table_destroy(frames->labels);
    ps_frame_times_free(&frames->timing);
    ps_spool_free(&frames->kept);
    ps_stack_table_destroy(frames->stacks);
    ps_stack_writer_free(&frames->stack_writer);
    ps_trimmer_destroy(frames->trimmer);
    ps_query_destroy(frames->boundary.query);
    free(frames->ordinary.costs);
    free(frames->slow.costs);
    ps_spool_free(&frames->slowest);
    free(frames);
}

// Judging

static void replay_frame(struct ps_frames *frames, struct ps_frames_visitor visitor,
                         const struct ps_video_frame *frame)
{
    struct ps_spooled record;
    while (frames->kept.count < frame->end && ps_spool_next(&frames->kept, &record))
        visitor.record(visitor.context, frame, &record);
    visitor.end_frame(visitor.context, frame);
}

// Takes the work off the front of `frame`, and leaves its stay in the boundary function.
static struct ps_video_frame take_work(struct ps_video_frame *frame)
{
    struct ps_video_frame work = *frame;
    work.ticks = work.samples = frame->work.ticks;
    work.us = frame->work.us;
    work.end = frame->work.end;
    frame->kind = PS_FRAME_NONE;
    frame->start_us += work.us;
    frame->axis_us += work.us;
    frame->us -= work.us;
    frame->ticks -= work.ticks;
    frame->samples -= work.samples;
    return work;
}

bool ps_frames_replay(struct ps_frames *frames, struct ps_frames_visitor visitor, struct ps_error *error)
{
    ps_spool_rewind(&frames->kept);
    ps_spool_rewind(&frames->timing.frames);
    for (struct ps_video_frame frame; ps_frame_times_next(&frames->timing, &frame);) {
        if (frame.has_call && ps_frames_judges_work(frames)) {
            const struct ps_video_frame work = take_work(&frame);
            if (work.ticks > 0)
                replay_frame(frames, visitor, &work);
        }
        replay_frame(frames, visitor, &frame);
    }
    return check_spools(frames, error);
}

static bool check_frames_exist(const struct ps_frames *frames, struct ps_error *error)
{
    const struct ps_query *query = frames->boundary.query;
    if (query && !ps_query_check(query, error)) {
        if (frames->boundary.calls.count == 0 && frames->boundary.calls.present == 0)
            ps_warn(error,
                    "samples cannot see a brief call; ps-record --frame-call FUNCTION counts every one");
        return false;
    }
    if (frames->timing.frameless_captures < frames->timing.captures)
        return true;
    if (query)
        return ps_fail_placed(error,
                              "the main thread was never seen to leave %s, so there are no frames; give "
                              "--boundary a function that it calls once a frame and spends time in; samples "
                              "cannot see a brief call, so record with ps-record --frame-call to count one",
                              ps_query_label(query).bytes);
    return ps_fail_placed(
        error,
        "the frame count never advances, so there are no frames; record with "
        "ps-record --frame-call FUNCTION or --frame-counter ADDRESS, or give --boundary FUNCTION, naming the "
        "game's present or limiter call");
}

static void warn_of_gaps(const struct ps_frames *frames, const struct ps_error *error)
{
    const struct ps_frame_times *timing = &frames->timing;
    if (timing->missing_ticks)
        ps_warn(error, "parts of frames are missing: %s %" PRIu64 " tick%s; %s",
                frames->has_dropped ? "the recorder dropped" : "a filter or the recorder left out",
                timing->missing_ticks, ps_plural(timing->missing_ticks),
                ps_frame_times_are_exact(timing)
                    ? "the times are still exact, but the blame may be wrong"
                    : "a frame that starts or ends in a gap is left out of the percentiles");
    if (timing->ticks_without_subject)
        ps_warn(error,
                "parts of frames are missing: the main thread is not in %" PRIu64
                " tick%s, as after a filter, so the blame may be wrong",
                timing->ticks_without_subject, ps_plural(timing->ticks_without_subject));
    if (timing->frameless_captures)
        ps_warn(error, "there are no frames in %" PRIu32 " of the %" PRIu32 " captures",
                timing->frameless_captures, timing->captures);
    if (isinf(frames->threshold_us))
        ps_warn(error, "no frame is whole, so there is no median to judge by; give --slower-than MS");
}

// By default a frame is slow if it takes twice the usual time, since it has then cost a whole frame. Each of
// its ends may be seen one tick off, so two ticks are added: with a median of 16 ms at 100 Hz, that is 52 ms.
// Exact times need no such margin, but the extra time must last for two ticks, or nothing could be blamed.
// If the boundary function is often missed, joined frames are common, so "usual" is the 90th percentile. If
// only the work between its calls is judged, that work is slow at four ticks, but not below 1/60 s.
static void choose_threshold(struct ps_frames *frames)
{
    static const double percents[PS_PERCENTILES] = {50, 90, 95, 99, 100};
    ps_frame_times_percentiles(&frames->timing, percents, frames->percentiles_us, PS_PERCENTILES);
    const uint64_t usual_us =
        frames->percentiles_us[ps_runs_are_brief(&frames->boundary.calls) ? PS_P90 : PS_P50];
    if (frames->options.has_threshold)
        frames->threshold_us = round(1000 * frames->options.threshold_ms);
    else if (ps_frames_judges_work(frames))
        frames->threshold_us = fmax(4 * frames->timing.period_us, PS_USUAL_FRAME_US);
    else if (frames->timing.whole == 0)
        frames->threshold_us = INFINITY;
    else if (ps_frame_times_are_exact(&frames->timing))
        frames->threshold_us = ps_frame_times_slow_us(&frames->timing, (double)usual_us);
    else
        frames->threshold_us = 2 * ((double)usual_us + frames->timing.period_us);
    ps_frame_times_judge(&frames->timing, frames->threshold_us);
    ps_frame_times_percentiles(&frames->timing, percents, frames->percentiles_us, PS_PERCENTILES);
}

bool ps_frames_finish(struct ps_frames *frames, struct ps_error *error)
{
    end_capture(frames);
    ps_frame_times_end_capture(&frames->timing, frames->kept.count);
    ps_overview_finish(frames->overview);
    choose_threshold(frames);
    if (!check_spools(frames, error))
        return false;
    if (ps_overview_sample_count(frames->overview) == 0)
        return true;
    if (!ps_tick_tracker_check(frames->ticks, error) || !check_frames_exist(frames, error))
        return false;
    warn_of_gaps(frames, error);
    if (frames->boundary.query &&
        (frames->options.selects || frames->options.style.format != PS_TABLE_TEXT)) {
        char *caveat = ps_frames_describe_boundary(frames);
        ps_warn(error, "%s", caveat);
        free(caveat);
    }
    return !needs_blame(frames) || ps_frames_blame(frames, error);
}
