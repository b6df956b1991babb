// Having the kernel take one sample of a running thread, on request. The thread is neither stopped nor
// traced.
#ifndef PROFSTREAM_RECORD_LINUX_SNAPSHOT_H
#define PROFSTREAM_RECORD_LINUX_SNAPSHOT_H

#include "perf_sample.h"

// The most that a snapshot holds of a stack. A perf record must be under 64 KiB.
enum { PS_SNAPSHOT_STACK_BYTES = 63 << 10 };

struct ps_snapshot;

// Returns NULL if the kernel forbids it or has no room. It takes privilege, or perf_event_paranoid at 1 or
// less, since a sample that could not fall in a system call would hide the time spent there.
struct ps_snapshot *ps_snapshot_open(pid_t tid);
void ps_snapshot_close(struct ps_snapshot *snapshot); // NULL too

// Asks for a sample within the next 40 microseconds that the thread runs. We get SIGIO when it is taken. The
// request slows the thread until it is read or cancelled.
void ps_snapshot_request(struct ps_snapshot *snapshot);
void ps_snapshot_cancel(struct ps_snapshot *snapshot);

// Returns the sample, valid until the next request, or NULL if it has not come.
const struct ps_perf_sample *ps_snapshot_read(struct ps_snapshot *snapshot);

#endif
