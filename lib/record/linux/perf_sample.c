// The layout of a perf event's samples, as perf_event_open(2) gives it.
#include "perf_sample.h"

#include "profstream/base/alloc.h"

#include <time.h>

// Their numbers in the kernel's asm/perf_regs.h for x86. A sample has them in this order.
enum { REGISTER_BP = 6, REGISTER_SP = 7, REGISTER_IP = 8 };

// The 64-bit words of a record.
enum { HEADER, TIME, ABI, BP, SP, IP, STACK_ROOM, STACK };

struct perf_event_attr ps_perf_sample_event(uint64_t period_us, uint32_t stack_bytes)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = period_us * 1000,
        .sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = 1 << REGISTER_BP | 1 << REGISTER_SP | 1 << REGISTER_IP,
        .sample_stack_user = stack_bytes,
        .disabled = 1,
        // Leaving the kernel out is what makes this legal for any user, up to perf_event_paranoid 2.
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
}

static uint64_t record_word(const struct ps_ring *ring, uint64_t record, size_t index)
{
    return ps_ring_word(ring, record + index * sizeof(uint64_t));
}

bool ps_perf_sample_read(struct ps_perf_sample *sample, const struct ps_ring *ring, uint64_t record,
                         uint32_t stack_bytes)
{
    const size_t words = STACK + stack_bytes / sizeof(uint64_t) + 1;
    struct perf_event_header header;
    ps_ring_copy(ring, record, &header, sizeof header);
    if (header.size != words * sizeof(uint64_t))
        return false;
    sample->time_us = record_word(ring, record, TIME) / 1000;
    sample->is_in_kernel = (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
    sample->position = (struct ps_thread_position){.ip = record_word(ring, record, IP),
                                                   .sp = record_word(ring, record, SP),
                                                   .fp = record_word(ring, record, BP)};
    // The last word says how much of the room the kernel could fill.
    const size_t length = (size_t)PS_MIN(record_word(ring, record, words - 1), stack_bytes);
    sample->stack.length = 0;
    ps_ring_copy(ring, record + STACK * sizeof(uint64_t), ps_buffer_reserve(&sample->stack, stack_bytes),
                 length);
    sample->stack.length = length;
    return true;
}
