// The steady cost: where the time goes outside the slow frames.
#ifndef PROFSTREAM_VIEWS_WHY_STEADY_H
#define PROFSTREAM_VIEWS_WHY_STEADY_H

#include "model.h"

struct ps_steady {
    uint32_t thread;
    enum ps_activity activity; // PS_WAITING stands for PS_BLOCKED too
    uint64_t samples;
    struct ps_path path;     // empty for PS_QUEUED
    enum ps_purpose purpose; // of a wait
    bool is_in_many_places;  // the path is only the commonest of those with this wait
};

// Each returns its rows, most samples first, for the caller to free. The first gives the parts of an ordinary
// frame. The others are for a stream without frames, and cover all threads.
struct ps_steady *ps_why_frame_parts(const struct ps_why *why, size_t most, size_t *count);
struct ps_steady *ps_why_hot_paths(const struct ps_why *why, size_t most, size_t *count);
struct ps_steady *ps_why_blocked_paths(const struct ps_why *why, size_t most, size_t *count);

// Returns the function that is most worth a closer look, or PS_NO_ID.
uint32_t ps_why_write_steady(const struct ps_why *why, struct ps_table *table, size_t most_rows);

#endif
