// Copying running threads where perf events are refused, by stopping each for a moment with ptrace.
#ifndef PROFSTREAM_RECORD_LINUX_PTRACE_TRACER_H
#define PROFSTREAM_RECORD_LINUX_PTRACE_TRACER_H

#include "../process/copy.h"
#include "../process/schedule.h"
#include "repair.h"

// What a signal that the program ignores would do to a thread, if the kernel passed it to that one.
enum ps_fragility {
    PS_STURDY,
    PS_FRAGILE,         // it would break the call that the thread was last seen in
    PS_FRAGILE_UNTIMED, // and that call has no timeout
};

struct ps_stop_request {
    pid_t tid;
    bool wants_copy;   // if not, it is only a fragile bystander
    bool is_addressee; // of signals for the whole process
    enum ps_fragility fragility;
    int syscall, schedstat; // the thread's files, which must stay open until the answer
    struct ps_schedule schedule;
    uint64_t teb;
    struct ps_gadgets gadgets;
};

enum ps_stop_outcome {
    PS_STOP_MISSED, // the thread is exiting
    PS_STOP_COPIED,
    PS_STOP_TAKEN,     // another tracer has it for a moment
    PS_STOP_FORBIDDEN, // a debugger has it, or we may not trace it
};

struct ps_stop_answer {
    pid_t tid;
    enum ps_stop_outcome outcome;
    struct ps_thread_copy copy; // the receiver frees its stack
    uint64_t lost_us;
};

struct ps_tracer;

// Returns NULL if there is no room for a thread or a pipe. `process` outlives it.
struct ps_tracer *ps_tracer_open(struct ps_process *process);

// Each request for a copy gets one answer. A thread can stop only on a processor, so on a
// busy machine that may take many ticks, but it runs none of its own code meanwhile.
void ps_tracer_request(struct ps_tracer *tracer, const struct ps_stop_request *requests, size_t count);

// Waits for an answer until ps_clock_us reaches `until_us`.
bool ps_tracer_next(struct ps_tracer *tracer, uint64_t until_us, struct ps_stop_answer *answer);

// Sees the requests through, for a second at most, and leaves no thread traced. Their answers can still be
// read.
void ps_tracer_finish(struct ps_tracer *tracer);
void ps_tracer_close(struct ps_tracer *tracer);

#endif
