// Each thread's samples in time order, with the captures laid end to end.
#ifndef PROFSTREAM_VIEWS_EXPORT_TIMELINE_H
#define PROFSTREAM_VIEWS_EXPORT_TIMELINE_H

#include <stddef.h>
#include <stdint.h>

struct ps_moment {
    uint64_t time_us; // in its capture
    uint32_t capture; // from 0, among those with samples
    uint32_t stack;
};

struct ps_track {
    struct ps_moment *moments;
    size_t count, capacity;
};

// Zeroed, it is ready.
struct ps_timeline {
    struct ps_track *tracks; // by thread index
    size_t track_count, track_capacity;
    uint64_t *shifts_us; // what each capture's times are moved by, modulo 2^64
    size_t capture_count, capture_capacity;
    uint64_t end_us;                     // of the captures that have ended
    uint64_t samples, first_us, last_us; // of the present one
};

void ps_timeline_free(struct ps_timeline *timeline);
void ps_timeline_add(struct ps_timeline *timeline, uint32_t thread, uint64_t time_us, uint32_t stack);
void ps_timeline_pass(struct ps_timeline *timeline, uint64_t time_us); // for a sample that is left out

// The first capture keeps its own times. The next starts `interval_us` after this one's last sample.
void ps_timeline_end_capture(struct ps_timeline *timeline, uint64_t interval_us);

// After the last capture has ended: returns the thread's track, put in order, which may be empty.
struct ps_track ps_timeline_track(const struct ps_timeline *timeline, uint32_t thread);

static inline uint64_t ps_timeline_us(const struct ps_timeline *timeline, uint32_t capture, uint64_t time_us)
{
    return time_us + timeline->shifts_us[capture];
}

#endif
