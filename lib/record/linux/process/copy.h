// A copy of where one thread is, and of its stack.
#ifndef PROFSTREAM_RECORD_LINUX_PROCESS_COPY_H
#define PROFSTREAM_RECORD_LINUX_PROCESS_COPY_H

#include "process.h"

// Zeroed, it holds nothing.
struct ps_thread_copy {
    struct ps_thread_state state;
    struct ps_buffer stack;
    uint64_t taken_us; // by ps_clock_us
    struct {
        uint64_t base, hash;
    } headers[PS_REUSED_BASES]; // at the reused bases, while the thread was at rest
    bool is_windows;            // it shows the thread's Windows side
    bool is_end_guessed;        // the stack lay in no mapping that we knew
    bool is_inexact;            // the thread may have moved between the tick and some part of the copy
};

// Reads the stack of a thread that is blocked or stopped. `teb` may be 0. Any of our threads may call it.
void ps_thread_copy_read(struct ps_thread_copy *copy, struct ps_process *process, uint64_t teb,
                         struct ps_position position);

// The kernel's sample of a running thread holds only the start of the stack that it is on. So what that is
// likely to lack is read just as the sample is taken: the rest of a deep stack, the stack that a signal
// interrupted, or the Windows stack of a thread that is in Wine's Unix side. Zeroed, this holds nothing.
struct ps_outer_stack {
    uint64_t wanted_start, wanted_end; // what the last sample lacked
    uint64_t start;
    struct ps_buffer bytes;
    uint64_t steady_start; // from here up, no return address changed while we read
    struct ps_position last_call;
    uint64_t call_hash;
};

void ps_outer_stack_read(struct ps_outer_stack *outer, struct ps_process *process, uint64_t teb);

// Makes a copy from the kernel's sample, which has these `bytes` from the stack pointer upwards.
void ps_thread_copy_adopt(struct ps_thread_copy *copy, struct ps_process *process, uint64_t teb,
                          struct ps_position position, struct ps_text bytes, struct ps_outer_stack *outer);

// Completes the copy's state. If its end was guessed, it is best to read the mappings again first.
void ps_thread_copy_finish(struct ps_thread_copy *copy, struct ps_process *process);

#endif
