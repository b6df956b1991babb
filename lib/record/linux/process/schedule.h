// The scheduler's accounts of a thread.
#ifndef PROFSTREAM_RECORD_LINUX_PROCESS_SCHEDULE_H
#define PROFSTREAM_RECORD_LINUX_PROCESS_SCHEDULE_H

#include <stdbool.h>
#include <stdint.h>

// All are 0 if the kernel does not count them.
struct ps_schedule {
    uint64_t ran_us;
    uint64_t queued_us; // grows only when a wait for a processor is over
    uint64_t turns;     // on a processor, counting the present one
};

// On a busy machine the recorder wakes on a processor that it takes from somebody. A thread that lost its own
// so shortly before a tick would still be running but for us, and does not count as queued.
enum { PS_DISPLACED_US = 100 };

// Reads a thread's open /proc/PID/schedstat. Returns false if the thread has gone.
bool ps_schedule_read(int file, struct ps_schedule *schedule);

#endif
