// Copying running threads where perf events are refused, by stopping each for a moment with ptrace.
#ifndef PROFSTREAM_RECORD_LINUX_PTRACE_TRACER_H
#define PROFSTREAM_RECORD_LINUX_PTRACE_TRACER_H

#include "tracees.h"

struct ps_tracer;

// Returns NULL if there is no room for a thread or a pipe. `process` outlives it.
struct ps_tracer *ps_tracer_open(struct ps_process *process);

// Each request for a copy gets one answer. A thread can stop only on a processor, so on a
// busy machine that may take many ticks, but it runs none of its own code meanwhile.
void ps_tracer_request(struct ps_tracer *tracer, const struct ps_stop_request *requests, size_t count);

// Waits for an answer until ps_clock_us reaches `until_us`.
bool ps_tracer_next(struct ps_tracer *tracer, uint64_t until_us, struct ps_stop_answer *answer);

// Sees the requests through, for a second at most, and leaves no thread traced.
// Their answers can still be read.
void ps_tracer_finish(struct ps_tracer *tracer);
void ps_tracer_close(struct ps_tracer *tracer);

#endif
