// The samples of a thread's registers and stack that a perf event takes.
#ifndef PROFSTREAM_RECORD_LINUX_PERF_SAMPLE_H
#define PROFSTREAM_RECORD_LINUX_PERF_SAMPLE_H

#include "ring.h"
#include "wine.h"

struct ps_perf_sample {
    uint64_t time_us; // by ps_clock_us
    bool is_in_kernel;
    struct ps_thread_position position;
    struct ps_buffer stack; // from the stack pointer upwards, as far as the kernel could read
};

// Describes an event that is off. Once on, it samples a thread each time that it has used one more period of
// processor time, unless the thread is in the kernel then.
struct perf_event_attr ps_perf_sample_event(uint64_t period_us, uint32_t stack_bytes);

// Reads the sample record at a position of the ring. Returns false if the thread had no registers or stack.
bool ps_perf_sample_read(struct ps_perf_sample *sample, const struct ps_ring *ring, uint64_t record,
                         uint32_t stack_bytes);

#endif
