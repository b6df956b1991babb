// What the scheduler can tell of a thread's wait for a processor.
#ifndef PROFSTREAM_RECORD_LINUX_SCHEDULE_H
#define PROFSTREAM_RECORD_LINUX_SCHEDULE_H

#include "../recording.h"

// A thread's totals, from /proc/PID/schedstat. All are 0 if the kernel does not count them.
struct ps_schedule {
    uint64_t ran_us;
    uint64_t queued_us; // grows only when a wait is over
    uint64_t turns;     // on a processor, counting the present one
};

struct ps_schedule ps_schedule_read(int schedstat, struct ps_buffer *scratch);

// Returns the time for which a thread counts as queued, if it lost its processor at `since_us` and has none.
struct ps_time_range ps_schedule_queued_since(uint64_t since_us);

// The same for a thread whose totals were `before` when it was asked to stop, and `after` once it had.
struct ps_time_range ps_schedule_queued_between(struct ps_schedule before, struct ps_schedule after,
                                                uint64_t stopped_us);

// The same for a thread that was last known to be ready at `ready_us`, and may have run since.
struct ps_time_range ps_schedule_queued_until(struct ps_schedule before, struct ps_schedule after,
                                              uint64_t ready_us);

#endif
