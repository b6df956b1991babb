// A capture of any length, reduced to a fixed number of columns for drawing.
#ifndef PROFSTREAM_VIEWS_FRAMES_CHART_H
#define PROFSTREAM_VIEWS_FRAMES_CHART_H

#include "blame.h"

enum { PS_CHART_COLUMNS = 380, PS_CHART_LANES = 16, PS_CHART_COLOURS = 9 };

// What a thread mostly did in a column, or in the column's slow frames if it has any.
struct ps_chart_cell {
    uint32_t function;
    enum { PS_CHART_UNSEEN, PS_CHART_RUNNING, PS_CHART_OUTSIDE } state;
};

struct ps_chart_lane {
    const struct ps_thread_info *thread;
    bool is_subject;
    struct ps_chart_cell cells[PS_CHART_COLUMNS];
};

struct ps_chart_column {
    uint64_t ordinary_us;        // the longest frame that is not slow
    struct ps_blamed_frame slow; // the slowest that starts here, if any does
    uint64_t slow_count;
    bool shows_slow;
};

struct ps_chart {
    uint64_t us;
    struct ps_blamed_frame worst;
    size_t column_count, lane_count, threads_left_out, colour_count;
    struct ps_chart_column columns[PS_CHART_COLUMNS];
    struct ps_chart_lane lanes[PS_CHART_LANES]; // the subject thread, then the busiest
    uint32_t coloured[PS_CHART_COLOURS];        // the functions that matter most
};

// Fills a zeroed chart, which then borrows from `log`.
bool ps_chart_fill(struct ps_chart *chart, struct ps_frame_log *log, struct ps_error *error);

// The same without the lanes.
bool ps_chart_fill_times(struct ps_chart *chart, struct ps_frame_log *log, struct ps_error *error);

// Returns the frame time that the scale must reach.
double ps_chart_most_ms(const struct ps_chart *chart, const struct ps_frame_log *log);

// Returns the cell's place in `coloured`, or PS_CHART_COLOURS. The waits of other threads have no colour.
size_t ps_chart_colour(const struct ps_chart *chart, const struct ps_chart_lane *lane,
                       struct ps_chart_cell cell);

#endif
