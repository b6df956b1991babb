// Sampling a thread without stopping it: a perf event has the kernel copy its registers and its stack each
// time that it has used one more period of processor time.
#ifndef PROFSTREAM_RECORD_LINUX_TIMER_H
#define PROFSTREAM_RECORD_LINUX_TIMER_H

#include "wine.h"

// The most that a sample holds of a stack.
enum { PS_TIMER_STACK_BYTES = 31 << 10 };

struct ps_timer;

struct ps_timer_sample {
    struct ps_thread_position position;
    struct ps_text stack; // valid until the next reading
    struct ps_time_range queued;
};

enum ps_timer_verdict {
    PS_TIMER_FRESH,    // the thread has not blocked since the sample, and has run for about a period at most
    PS_TIMER_NOT_YET,  // it has had no sample since it was stopped, or lost one to a context switch
    PS_TIMER_UNSTEADY, // it has blocked, or a period ended in the kernel, where we may not look
};

// Returns a timer that is off, or NULL if the kernel forbids it or has no room.
struct ps_timer *ps_timer_open(pid_t tid, uint64_t period_us);
void ps_timer_close(struct ps_timer *timer); // NULL too

void ps_timer_start(struct ps_timer *timer);
void ps_timer_stop(struct ps_timer *timer);

// Says what the thread has done since the last reading. If the recorder `has_stopped` it meanwhile, it is not
// blamed for blocking. Only a fresh verdict fills `*sample`.
enum ps_timer_verdict ps_timer_read(struct ps_timer *timer, bool has_stopped, struct ps_timer_sample *sample);

#endif
