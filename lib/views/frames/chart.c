// Deciding what each column of the picture shows.
#include "chart.h"
#include "profstream/table/ranking.h"

#include "profstream/base/alloc.h"

#include <math.h>

// A column with a slow frame counts as this many when the colours are given out.
enum { SLOW_WEIGHT = 20 };

struct vote {
    uint32_t function;
    uint16_t lane;
    uint8_t outside, is_slow;
};

// The votes for running, or for being outside, and the function with the most.
struct side {
    uint64_t total, most;
    uint32_t function;
};

struct survey {
    struct ps_chart *chart;
    const struct ps_frame_log *log;
    uint16_t *lanes; // by thread index: the lane plus one, or 0
    uint32_t no_caller;
    size_t column;
    struct ps_map *votes; // of that column
};

static size_t column_at(const struct ps_chart *chart, uint64_t axis_us)
{
    const double place = ps_ratio((double)axis_us * (double)chart->column_count, chart->us);
    return (size_t)PS_MIN(place, (double)(chart->column_count - 1));
}

static void choose_lanes(struct survey *survey)
{
    const struct ps_frame_log *log = survey->log;
    struct ps_chart *chart = survey->chart;
    struct ps_ranking threads = {0};
    for (uint32_t rank = 0; rank < ps_overview_thread_count(log->overview); rank++) {
        const struct ps_thread_info *thread = ps_overview_thread(log->overview, rank);
        // The count is the samples in the program, with the rank below it to settle ties.
        const uint64_t busy = PS_MIN(thread->samples - thread->outside, UINT32_MAX);
        if (thread->samples)
            ps_ranking_add(&threads, (struct ps_ranked){.group = (thread != log->subject),
                                                        .count = ps_ranking_key((uint32_t)busy, ~rank),
                                                        .id = rank});
    }
    ps_ranking_sort(&threads);
    chart->lane_count = PS_MIN(threads.count, PS_CHART_LANES);
    chart->threads_left_out = threads.count - chart->lane_count;
    for (size_t i = 0; i < chart->lane_count; i++) {
        chart->lanes[i].thread = ps_overview_thread(log->overview, threads.rows[i].id);
        chart->lanes[i].is_subject = threads.rows[i].group == 0;
        survey->lanes[chart->lanes[i].thread->index] = (uint16_t)(i + 1);
    }
    free(threads.rows);
}

// Running is spread over many functions and waiting over few, so the side wins first, and then a function.
static struct ps_chart_cell elect(const struct side sides[2])
{
    const bool outside = sides[1].total > sides[0].total;
    if (sides[outside].total == 0)
        return (struct ps_chart_cell){0};
    return (struct ps_chart_cell){sides[outside].function, outside ? PS_CHART_OUTSIDE : PS_CHART_RUNNING};
}

static void close_column(struct survey *survey)
{
    struct side sides[PS_CHART_LANES][2][2] = {0}; // by lane, is_slow and outside
    for (uint32_t id = 0; id < ps_map_count(survey->votes); id++) {
        struct vote vote;
        memcpy(&vote, ps_map_key(survey->votes, id).bytes, sizeof vote);
        const uint64_t count = *(const uint64_t *)ps_map_value(survey->votes, id);
        struct side *side = &sides[vote.lane][vote.is_slow][vote.outside];
        if (count > side->most)
            *side = (struct side){side->total, count, vote.function};
        side->total += count;
    }
    for (size_t i = 0; i < survey->chart->lane_count; i++) {
        const struct ps_chart_cell slow = elect(sides[i][true]);
        survey->chart->lanes[i].cells[survey->column] = slow.state ? slow : elect(sides[i][false]);
    }
    ps_map_clear(survey->votes);
}

static void count_tick(struct survey *survey, struct ps_replay *replay)
{
    const size_t column = column_at(survey->chart, replay->axis_us);
    if (column > survey->column) {
        close_column(survey);
        survey->column = column;
    }
    const bool is_slow = ps_replay_slow_frame(replay) != NULL;
    for (size_t i = 0; i < replay->count; i++) {
        const struct ps_short_stack *stack = &replay->samples[i].stack;
        const uint16_t lane = survey->lanes[ps_frame_log_thread(survey->log, stack->thread)->index];
        if (!lane || replay->samples[i].is_left_out)
            continue;
        const uint32_t depth = ps_own_depth(stack);
        const struct vote vote = {depth > 0 ? stack->labels[depth - 1] : survey->no_caller,
                                  (uint16_t)(lane - 1), stack->ends_outside, is_slow};
        survey->chart->columns[survey->column].shows_slow |= is_slow;
        ++*(uint64_t *)ps_map_at(survey->votes, PS_KEY(vote));
    }
}

static void add_ordinary(struct ps_chart *chart, const struct ps_video_frame *frame)
{
    const size_t last = column_at(chart, frame->axis_us + frame->us - 1);
    for (size_t i = column_at(chart, frame->axis_us); frame->us > 0 && i <= last; i++)
        chart->columns[i].ordinary_us = PS_MAX(chart->columns[i].ordinary_us, frame->us);
}

static void add_slow(void *context, const struct ps_blamed_frame *frame)
{
    struct ps_chart *chart = context;
    struct ps_chart_column *column = &chart->columns[column_at(chart, frame->axis_us)];
    if (column->slow_count++ == 0 || frame->us > column->slow.us)
        column->slow = *frame;
    if (frame->us >= chart->worst.us + (chart->worst.capture > 0))
        chart->worst = *frame;
}

static bool may_have_colour(const struct ps_chart_lane *lane, struct ps_chart_cell cell)
{
    return cell.state == PS_CHART_RUNNING || (cell.state == PS_CHART_OUTSIDE && lane->is_subject);
}

static void choose_colours(struct ps_chart *chart, const struct ps_label_table *labels)
{
    uint64_t *weights = ps_alloc((size_t)ps_label_table_count(labels) + 1, sizeof *weights);
    for (const struct ps_chart_lane *lane = chart->lanes; lane < chart->lanes + chart->lane_count; lane++)
        for (size_t i = 0; i < chart->column_count; i++)
            if (may_have_colour(lane, lane->cells[i]))
                weights[lane->cells[i].function] += chart->columns[i].shows_slow ? SLOW_WEIGHT : 1;
    struct ps_ranking ranking = {0};
    for (uint32_t label = 0; label < ps_label_table_count(labels); label++)
        if (weights[label])
            ps_ranking_add(&ranking,
                           (struct ps_ranked){0, weights[label], ps_label_table_text(labels, label), label});
    ps_ranking_sort(&ranking);
    chart->colour_count = PS_MIN(ranking.count, PS_CHART_COLOURS);
    for (size_t i = 0; i < chart->colour_count; i++)
        chart->coloured[i] = ranking.rows[i].id;
    free(ranking.rows);
    free(weights);
}

size_t ps_chart_colour(const struct ps_chart *chart, const struct ps_chart_lane *lane,
                       struct ps_chart_cell cell)
{
    for (size_t i = 0; may_have_colour(lane, cell) && i < chart->colour_count; i++)
        if (chart->coloured[i] == cell.function)
            return i;
    return PS_CHART_COLOURS;
}

// One loading screen must not flatten the rest, so the scale stops well above what is slow.
double ps_chart_most_ms(const struct ps_chart *chart, const struct ps_frame_log *log)
{
    const uint64_t worst_us = log->slow.frames ? chart->worst.us : log->percentiles_us[PS_P100];
    const double cap_us = 10 * fmax(log->threshold_us, (double)log->percentiles_us[PS_P99]);
    return fmax(fmin((double)worst_us, log->has_frames ? cap_us : INFINITY) / 1000, 1);
}

bool ps_chart_fill_times(struct ps_chart *chart, struct ps_frame_log *log, struct ps_error *error)
{
    chart->us = PS_MAX(log->timing.axis_us, 1);
    // With under two ticks to a column, their jitter would leave holes.
    const double room = (double)chart->us / PS_MAX(2 * log->timing.period_us, 1);
    chart->column_count = (size_t)PS_MAX(PS_MIN(room, PS_CHART_COLUMNS), 1);
    ps_frame_log_rewind(log);
    for (struct ps_video_frame frame; ps_frame_log_next_ordinary(log, &frame);)
        add_ordinary(chart, &frame);
    return ps_frames_blame(log, add_slow, chart, error);
}

bool ps_chart_fill(struct ps_chart *chart, struct ps_frame_log *log, struct ps_error *error)
{
    if (!ps_chart_fill_times(chart, log, error))
        return false;
    struct survey survey = {chart, log, .no_caller = ps_frames_no_caller(log),
                            .votes = ps_map_create(sizeof(uint64_t))};
    survey.lanes = ps_alloc((size_t)ps_overview_thread_count(log->overview) + 1, sizeof *survey.lanes);
    choose_lanes(&survey);
    struct ps_replay replay = ps_replay_start(log);
    while (ps_replay_next(&replay, 0, UINT64_MAX))
        count_tick(&survey, &replay);
    close_column(&survey);
    choose_colours(chart, log->labels);
    ps_map_destroy(survey.votes);
    free(survey.lanes);
    return ps_replay_end(&replay, error);
}
