// What held some samples up from outside the process: a file, another process, or the kernel.
#ifndef PROFSTREAM_VIEWS_WHY_OUTSIDE_H
#define PROFSTREAM_VIEWS_WHY_OUTSIDE_H

#include "profstream/profile/frames/replay.h"

// Zeroed, it is empty.
struct ps_outside_sum {
    uint64_t samples, queued_samples, kernel_us, minor_faults, major_faults;
    struct ps_map *obstacles; // or NULL
};

void ps_outside_sum_add(struct ps_outside_sum *sum, const struct ps_logged_sample *sample);
void ps_outside_sum_merge(struct ps_outside_sum *into, const struct ps_outside_sum *from);
void ps_outside_sum_free(struct ps_outside_sum *sum);

// It borrows its texts from the log.
struct ps_outside_verdict {
    enum {
        PS_OUTSIDE_NONE,
        PS_OUTSIDE_FILE,
        PS_OUTSIDE_PEER,
        PS_OUTSIDE_RIVAL,
        PS_OUTSIDE_FAULTS,
        PS_OUTSIDE_KERNEL,
    } kind;
    struct ps_obstacle obstacle; // for the first three kinds, and for faults that blocked
    uint32_t other_files;        // that had a part
    bool is_part;                // for a rival: the thread was not queued for most of the time
    double kernel_percent;
    uint64_t minor_faults, major_faults;
};

struct ps_outside_verdict ps_outside_judge(const struct ps_outside_sum *sum, const struct ps_frame_log *log);

// Returns `file`, `peer`, `rival`, `faults` or `kernel`, or NULL.
const char *ps_outside_kind_name(const struct ps_outside_verdict *verdict);

// Adds one sentence of at most `columns` columns, such as `It was reading /maps/e1.pak.` if `who` is `It`.
// Returns false if there is nothing to say.
bool ps_outside_describe(const struct ps_outside_verdict *verdict, const char *who, size_t columns,
                         struct ps_buffer *out);

#endif
