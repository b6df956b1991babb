// The steps from a log of samples to its slow frames:
//
//  1. The frames' times give an ordinary frame, and the threshold for a slow one.
//  2. The long frames of the program's start-up and exit are set aside, and the other long ones listed.
//  3. subject.c finds the game's own loop.
//  4. The samples are counted, in ordinary frames and in slow ones.
//  5. review.c lines each slow frame up with its work, and drops those in which the loop only idled.
//
// Without frames, stalls.c makes the list instead. A selection brings its own list and ordinary counts.
#include "store.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>
#include <math.h>

// What is slow

static void measure(struct ps_frame_log *log)
{
    static const double percents[PS_PERCENTILES] = {50, 90, 95, 99, 100};
    ps_frame_times_percentiles(&log->timing, percents, log->percentiles_us, PS_PERCENTILES);
}

// A frame that takes twice the usual time has cost a whole frame. But the extra time must last for two ticks,
// or nothing could be blamed for it.
static double slow_us(const struct ps_frame_times *timing, double usual_us)
{
    return usual_us + fmax(usual_us, 2 * timing->period_us);
}

// Times that come from ticks are multiples of the tick, and so is their median: at 99 Hz, frames of 16.7 ms
// have a median of 20.2 ms. Their mean is right, once the frames that are slow by any measure are left out.
static double usual_us(const struct ps_frame_log *log)
{
    const double median_us = (double)log->percentiles_us[PS_P50];
    if (ps_frame_times_are_exact(&log->timing))
        return median_us;
    return ps_frame_times_mean_us(&log->timing, slow_us(&log->timing, median_us));
}

static double default_threshold_us(const struct ps_frame_log *log)
{
    const struct ps_frame_times *timing = &log->timing;
    if (ps_boundary_judges_work(&log->boundary))
        return fmax(4 * timing->period_us, PS_USUAL_FRAME_US);
    if (timing->whole == 0)
        return INFINITY;
    // Where the boundary function is often missed, joined frames are common.
    if (ps_runs_are_brief(&log->boundary.calls))
        return 2 * ((double)log->percentiles_us[PS_P90] + timing->period_us);
    // Ticks may show each end of a frame one tick off. Allowing for that would hide real stutters if a frame
    // lasts only a tick or two.
    const double median_us = (double)log->percentiles_us[PS_P50];
    if (!ps_frame_times_are_exact(timing) && median_us > 2.5 * timing->period_us)
        return 2 * (median_us + timing->period_us);
    return slow_us(timing, usual_us(log));
}

double ps_frame_log_threshold_so_far(const struct ps_frame_log *log)
{
    if (log->options.has_threshold)
        return round(1000 * log->options.threshold_ms);
    struct ps_frame_log draft = *log;
    draft.timing.period_us =
        fmax(log->timing.period_us, ps_ratio((double)log->timing.steps_us, log->timing.steps));
    measure(&draft);
    return log->is_selection ? log->threshold_us : default_threshold_us(&draft);
}

static void choose_threshold(struct ps_frame_log *log)
{
    measure(log);
    const double default_us = log->is_selection ? log->threshold_us : default_threshold_us(log);
    if (!log->is_selection)
        log->ordinary_us = ps_boundary_judges_work(&log->boundary) ? log->timing.period_us : usual_us(log);
    log->threshold_us = log->options.has_threshold ? round(1000 * log->options.threshold_ms) : default_us;
    log->store->longest_ordinary_us = log->threshold_us > log->ordinary_us ? log->threshold_us : default_us;
    log->has_frames = log->is_selection ||
                      (log->timing.frameless_captures < log->timing.captures && isfinite(log->threshold_us));
}

// Start-up and exit

static bool is_long(const struct ps_frame_log *log, const struct ps_video_frame *frame)
{
    return (double)frame->us > log->store->longest_ordinary_us;
}

// A program's first frames load and warm up, and nobody sees those as a stutter. If a capture begins with
// them, start-up lasts until three ordinary frames come in a row. With frames of 900, 5, 300, 16, 17, 16 and
// 80 ms, it covers the first three, and only the last is slow.
static void find_start_ups(struct ps_frame_log *log)
{
    enum { SETTLED_RUN = 3, MOST_START_UP_FRAMES = 30 };
    uint32_t number = 0, frames_left = 0, run = 0;
    ps_frame_log_rewind(log);
    for (struct ps_video_frame frame; ps_frame_log_next(log, &frame);) {
        if (frame.kind == PS_FRAME_NONE)
            continue;
        struct ps_logged_capture *capture = &log->store->captures[frame.capture - 1];
        if (frame.capture != number) {
            number = frame.capture;
            frames_left = frame.number <= 1 && !capture->is_attached ? MOST_START_UP_FRAMES : 0;
            run = 0;
        }
        if (frames_left == 0)
            continue;
        frames_left--;
        run = frame.kind == PS_FRAME_WHOLE && !is_long(log, &frame) ? run + 1 : 0;
        if (run == SETTLED_RUN) {
            capture->start_up_end_us = frame.axis_us;
            frames_left = 0;
        }
    }
}

// A recorder that arrives in a stutter sees no frame until it is over.
static bool is_arrival(const struct ps_frame_log *log, const struct ps_video_frame *frame)
{
    const struct ps_logged_capture *capture = &log->store->captures[frame->capture - 1];
    const uint64_t first = frame->capture > 1 ? capture[-1].end : 0;
    return capture->is_attached && frame->number == PS_NO_FRAME && frame->first == first &&
           frame->end < capture->end;
}

static void list_slow_frames(struct ps_frame_log *log)
{
    ps_frame_log_rewind(log);
    for (struct ps_video_frame frame; ps_frame_log_next(log, &frame);) {
        if (is_arrival(log, &frame)) {
            frame.kind = PS_FRAME_PARTIAL;
            frame.number = 0;
        }
        if (frame.kind == PS_FRAME_NONE)
            continue;
        log->ordinary.frames += frame.kind == PS_FRAME_WHOLE && !is_long(log, &frame) && frame.ticks > 0;
        const bool is_start_up = frame.axis_us < log->store->captures[frame.capture - 1].start_up_end_us;
        if (is_long(log, &frame) && (frame.is_exit || is_start_up)) {
            *(frame.is_exit ? &log->exit_us : &log->start_up_us) += frame.us;
            if (!ps_boundary_judges_work(&log->boundary))
                ps_frame_times_leave_out(&log->timing, &frame);
        } else if ((double)frame.us > log->threshold_us) {
            ps_spool_add(&log->slow_frames, 0, PS_KEY(frame));
        }
    }
    log->drawn_frames = log->timing.whole;
    log->drawn_us = log->timing.whole_us;
}

// Counting

static bool add_sum(void *context, const struct ps_stack_sum *sum, struct ps_error *error)
{
    struct ps_frame_log *log = context;
    ps_call_tree_add(&log->tree, &sum->stack, sum->is_slow ? PS_SLOW : PS_ORDINARY, sum->activity,
                     sum->samples, sum->us);
    return ps_label_table_check(log->labels, ps_call_tree_bytes(&log->tree), error);
}

static bool count_again(struct ps_frame_log *log, struct ps_error *error)
{
    ps_call_tree_free(&log->tree);
    return ps_frame_log_sum(log, add_sum, log, error);
}

static bool judge(struct ps_frame_log *log, struct ps_error *error)
{
    const bool has_own_frames = log->has_frames && !log->is_selection;
    if (has_own_frames) {
        find_start_ups(log);
        list_slow_frames(log);
    }
    const bool has_slow_frames = log->slow_frames.count > 0;
    if (!ps_frame_log_find_subjects(log, error))
        return false;
    if (log->options.finds_stalls && log->timing.frameless_captures == log->timing.captures &&
        !log->is_selection && !ps_frame_log_find_stalls(log, error))
        return false;
    bool has_changed = false;
    return ps_frame_log_sum(log, add_sum, log, error) &&
           (!has_own_frames || !has_slow_frames || ps_frame_log_review(log, &has_changed, error)) &&
           (!has_changed || count_again(log, error));
}

static bool check_boundary(const struct ps_boundary *boundary, struct ps_error *error)
{
    if (!boundary->query || ps_query_check(boundary->query, error))
        return true;
    if (boundary->calls.count == 0 && boundary->calls.present == 0)
        ps_warn(error, "samples cannot see a brief call; give --boundary a function that takes some time");
    return false;
}

bool ps_frame_log_finish(struct ps_frame_log *log, struct ps_error *error)
{
    ps_frame_log_end_capture(log);
    ps_overview_finish(log->overview);
    choose_threshold(log);
    if (!ps_frame_log_check(log, error) || !ps_time_filter_check(&log->store->time_filter, error) ||
        !ps_tick_tracker_check(log->store->ticks, error))
        return false;
    if (ps_overview_sample_count(log->overview) > 0 && !check_boundary(&log->boundary, error))
        return false;
    if (!judge(log, error))
        return false;
    measure(log);
    log->idle_us += log->timing.hidden_us;
    ps_spool_rewind(&log->slow_frames);
    for (struct ps_spooled record; ps_spool_next(&log->slow_frames, &record);)
        log->slow.frames++;
    return ps_frame_log_check(log, error);
}

bool ps_frame_log_need_frames(const struct ps_frame_log *log, struct ps_error *error)
{
    if (log->is_selection || log->timing.captures == 0 ||
        log->timing.frameless_captures < log->timing.captures)
        return true;
    if (log->boundary.query)
        return ps_fail_placed(error,
                              "the main thread was never seen to leave %s, so there are no frames; give "
                              "--boundary a function that it calls once a frame and spends time in",
                              ps_query_label(log->boundary.query).bytes);
    return ps_fail_placed(error,
                          "the frame count never advances, so there are no frames; ps-why finds stalls "
                          "without them; or record with --frame-counter ADDRESS, or give --boundary "
                          "FUNCTION, naming the game's present or limiter call");
}

char *ps_frame_log_describe_boundary(const struct ps_frame_log *log)
{
    const struct ps_span span = ps_overview_span(log->overview);
    return ps_boundary_describe(&log->boundary, &span, log->timing.period_us, log->percentiles_us[PS_P50]);
}
