// Having the kernel take one sample of a running thread, on request.
// The thread is neither stopped nor traced.
#ifndef PROFSTREAM_RECORD_LINUX_PERF_SAMPLER_H
#define PROFSTREAM_RECORD_LINUX_PERF_SAMPLER_H

#include "../process/copy.h"

enum ps_perf_access {
    PS_PERF_REFUSED,
    PS_PERF_USER,   // no sample falls while the thread is in the kernel
    PS_PERF_KERNEL, // it takes privilege, or perf_event_paranoid at 1 or less
};

enum ps_perf_access ps_perf_find_access(void);

struct ps_sampler;

// Returns NULL, and sets errno, if it cannot. Each locks 68 KiB of memory, and a user may lock only so much.
struct ps_sampler *ps_sampler_open(pid_t tid, enum ps_perf_access access);
void ps_sampler_close(struct ps_sampler *sampler); // NULL too

// Comes before a request. Gives the time between ticks,
// or 0 if the thread has blocked since the last request.
void ps_sampler_pace(struct ps_sampler *sampler, uint64_t tick_us);

// Asks for a sample within the next few microseconds that the thread runs, or for a steady thread within a
// tick. `last_sp` is the stack pointer of its latest copy, or 0.
void ps_sampler_request(struct ps_sampler *sampler, struct ps_process *process, uint64_t teb,
                        uint64_t last_sp);

struct ps_perf_sample {
    uint64_t time_us;
    struct ps_position position;
    struct ps_text stack; // valid until the next call
};

// Returns false if the sample has not come.
bool ps_sampler_read(struct ps_sampler *sampler, struct ps_perf_sample *sample);

// Comes at each tick at which the thread has run without giving its sample, and slows the timer if need be.
void ps_sampler_wait(struct ps_sampler *sampler, const struct ps_process *process);

// Makes a copy from the sample that was just read.
void ps_sampler_copy(struct ps_sampler *sampler, const struct ps_perf_sample *sample,
                     struct ps_process *process, uint64_t teb, struct ps_thread_copy *copy);

// Gives up the request, since the thread has blocked. Returns whether it had hardly run until then.
bool ps_sampler_cancel(struct ps_sampler *sampler);

// Returns an estimate of the time that the thread has lost to interrupts since the last call.
uint64_t ps_sampler_take_cost_us(struct ps_sampler *sampler);

#endif
