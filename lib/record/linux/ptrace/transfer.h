// What remains to be done of a system call that a stop has cut short.
#ifndef PROFSTREAM_RECORD_LINUX_PTRACE_TRANSFER_H
#define PROFSTREAM_RECORD_LINUX_PTRACE_TRANSFER_H

#include "../process/call.h"

#include <sys/types.h>

struct ps_transfer {
    pid_t tid;
    int memory; // the open /proc/PID/mem
    uint32_t bits;
    struct ps_system_call call;
    uint64_t done; // in bytes
};

// Sets `*next` to a call that goes on with the transfer, and returns the bytes that it should move. Returns 0
// if nothing is left, or if the count may be short of itself, so that going on might block.
uint64_t ps_transfer_next(const struct ps_transfer *transfer, struct ps_system_call *next);

#endif
