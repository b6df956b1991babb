// Following a process's threads, and sampling each.
#ifndef PROFSTREAM_RECORD_WINDOWS_THREADS_H
#define PROFSTREAM_RECORD_WINDOWS_THREADS_H

#include "loader.h"
#include "suspension.h"

// Set `process` and `watchdog`, and zero the rest.
struct ps_threads {
    HANDLE process;
    struct ps_watchdog *watchdog;
    HANDLE newest; // from which to look for more
    struct ps_followed *threads;
    size_t count, capacity;
    char *stack;
    uint64_t serial; // of the latest stack that was remembered
};

void ps_threads_free(struct ps_threads *threads);

// Follows the threads that have started since the last call. Returns the id of the oldest one, or 0.
uint32_t ps_threads_refresh(struct ps_threads *threads);

// Samples each thread in turn, and adds it to `recording`. Returns how many were sampled.
size_t ps_threads_sample(struct ps_threads *threads, struct ps_loader *loader,
                         struct ps_recording *recording);

#endif
