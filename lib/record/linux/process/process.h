// What must be known of a process in order to copy the stacks of its threads.
#ifndef PROFSTREAM_RECORD_LINUX_PROCESS_PROCESS_H
#define PROFSTREAM_RECORD_LINUX_PROCESS_PROCESS_H

#include "wine.h"

enum { PS_REUSED_BASES = 4 };

struct ps_process {
    pid_t pid;
    struct ps_space space;
    struct ps_wine wine;
    uint32_t bits;               // of the program
    uint64_t entry, stack_start; // of the main thread

    // The latest bases from which a library was unloaded, or 0. Only kept without perf events.
    _Atomic uint64_t reused_bases[PS_REUSED_BASES];
};

// Returns the word size of the code that makes its system calls.
static inline uint32_t ps_process_unix_bits(const struct ps_process *process)
{
    return process->wine.bits ? process->wine.bits : process->bits;
}

#endif
