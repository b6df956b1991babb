// Hearing from the kernel which of a process's threads ran, and what code they mapped.
#ifndef PROFSTREAM_RECORD_LINUX_PERF_ACTIVITY_H
#define PROFSTREAM_RECORD_LINUX_PERF_ACTIVITY_H

#include "../../recording.h"

#include <sys/types.h>

enum ps_activity_kind {
    PS_ACTIVITY_UNKNOWN, // of a thread, there is no record yet; as a record, some were lost
    PS_ACTIVITY_SCHEDULED,
    PS_ACTIVITY_PREEMPTED,
    PS_ACTIVITY_BLOCKED,
    PS_ACTIVITY_START_OR_EXIT,
    PS_ACTIVITY_CODE, // was mapped, or made executable
};

struct ps_activity_record {
    enum ps_activity_kind kind;
    pid_t tid;
    uint64_t time_ns; // on the clock of ps_clock_us
    struct ps_code_range code;
};

struct ps_activity;

// Follows the present threads and all that they start. Returns NULL if the kernel forbids it or has no room.
struct ps_activity *ps_activity_open(pid_t pid);
void ps_activity_close(struct ps_activity *activity); // NULL too

enum ps_activity_reading { PS_ACTIVITY_CONSUME, PS_ACTIVITY_PEEK };

// Passes on the records that are not yet consumed, with no system call. They come processor by processor, not
// in the order of time, and some may come twice.
void ps_activity_read(struct ps_activity *activity, enum ps_activity_reading reading,
                      void (*take)(void *context, const struct ps_activity_record *record), void *context);

#endif
