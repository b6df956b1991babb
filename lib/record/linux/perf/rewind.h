// Finding where a thread was at a tick, when its sample had to wait until it was back from the kernel.
#ifndef PROFSTREAM_RECORD_LINUX_PERF_REWIND_H
#define PROFSTREAM_RECORD_LINUX_PERF_REWIND_H

#include "../process/process.h"

// A thread's stack as it was at the tick, read without knowing the stack pointer. Zeroed, it holds nothing.
struct ps_early_stack {
    uint64_t start;
    struct ps_buffer bytes;
};

// Reads the stack around a place where the thread has been, if `sp` is not 0.
void ps_early_stack_read(struct ps_early_stack *early, const struct ps_process *process, uint64_t sp);

// Takes the sample's position, and its stack from there upwards. If the thread has returned from a call since
// the early stack was read, this moves both into that call.
void ps_rewind(const struct ps_early_stack *early, const struct ps_process *process,
               struct ps_position *position, struct ps_text *stack);

#endif
