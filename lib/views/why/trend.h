// Faults in which no frame stands out: uneven pacing, a slow-down, a long start, a load screen.
#ifndef PROFSTREAM_VIEWS_WHY_TREND_H
#define PROFSTREAM_VIEWS_WHY_TREND_H

#include "model.h"

enum ps_trend_kind { PS_TREND_PACING, PS_TREND_SLOW_DOWN, PS_TREND_START_UP, PS_TREND_LOAD, PS_TREND_KINDS };

// The ticks `[first, end)` by index, and their time on the axis.
struct ps_tick_range {
    uint64_t first, end, start_us, end_us;
};

static inline bool ps_tick_range_has(const struct ps_tick_range *stretch, uint64_t index)
{
    return index >= stretch->first && index < stretch->end;
}

// A place where a trend's time goes. The path's percent is its share of that time.
struct ps_trend_part {
    struct ps_path path;
    enum ps_purpose purpose;
    bool is_waiting;
    bool is_elsewhere; // in another thread than the subject
};

enum { PS_TREND_PARTS = 4 };

struct ps_trend {
    bool is_found;
    struct ps_tick_range stretch;
    double usual_us, slow_us; // the short frames and the long ones, or the early and the late
    uint64_t slow_frames;     // of uneven pacing
    bool is_sudden;           // of a slow-down
    uint64_t first_frame_us;  // of a start-up
    struct ps_trend_part parts[PS_TREND_PARTS];
    size_t part_count;
    bool keeps_share; // the first part grows only in step with the frame
    bool lacks_cpu;   // and that, rather than any function, makes the slow frames slow
};

// Returns the first that was found, or NULL.
static inline const struct ps_trend *ps_why_worst_trend(const struct ps_why *why)
{
    for (enum ps_trend_kind kind = 0; kind < PS_TREND_KINDS; kind++)
        if (why->trends[kind].is_found)
            return &why->trends[kind];
    return NULL;
}

// Each fills its kinds in `trends`, which has one of every kind. Call them in this order.
bool ps_why_find_loads(const struct ps_why *why, struct ps_trend *trends, struct ps_error *error);
bool ps_why_find_drift(const struct ps_why *why, struct ps_trend *trends, struct ps_error *error);

// In write_trends.c. If brief, each trend takes two lines.
void ps_why_write_trends(const struct ps_why *why, struct ps_table *table, bool is_brief);

#endif
