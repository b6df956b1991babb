// What the overview keeps of each capture, for the code that prints it.
#ifndef PROFSTREAM_PROFILE_CAPTURES_H
#define PROFSTREAM_PROFILE_CAPTURES_H

#include "profstream/profile/overview/overview.h"

// From the earliest to the latest of some samples.
struct ps_extent {
    uint64_t samples;
    struct ps_interval {
        bool known;
        uint64_t first, last;
    } ticks, us, frames;
};

// What the samples of one capture cover. Zeroed, it is nothing.
struct ps_coverage {
    struct ps_extent main, others;
    uint64_t tick_runs, last_tick; // of all threads
    bool is_unordered;
    uint64_t most_samples; // of one thread
    char *span_line;       // its last `#span`, or NULL; the owner's
};

// `thread_samples` counts those of its thread in this capture, with this one.
void ps_coverage_add(struct ps_coverage *coverage, const struct ps_sample *sample, uint64_t thread_samples);

// The main thread's extent, or all threads' if it has no sample.
const struct ps_extent *ps_coverage_extent(const struct ps_coverage *coverage);
struct ps_span ps_coverage_span(const struct ps_coverage *coverage);
void ps_span_add(struct ps_span *sum, const struct ps_span *span);

struct ps_capture_facts {
    char *header;   // the `#capture` note, or NULL
    char *recorded; // the `#recorded` note, or NULL
    char **images;  // the `#image` notes
    size_t image_count, image_capacity;
    struct ps_extent extent;
    struct ps_span span;
};

size_t ps_overview_capture_count(const struct ps_overview *overview);
const struct ps_capture_facts *ps_overview_capture(const struct ps_overview *overview, size_t index);

// Writes the table of threads, as text.
void ps_threads_write(const struct ps_overview *overview, struct ps_table *table);

#endif
