// Following a process's threads, and sampling each.
#ifndef PROFSTREAM_RECORD_WINDOWS_THREADS_H
#define PROFSTREAM_RECORD_WINDOWS_THREADS_H

#include "waits.h"
#include "win32.h"

// Set `process` and zero the rest.
struct ps_threads {
    HANDLE process;
    HANDLE newest; // from which to look for more
    struct ps_followed *threads;
    size_t count, capacity;
    char *stack;
};

void ps_threads_free(struct ps_threads *threads);

// Takes in the threads that have started since the last call. Returns the id of the oldest one, or 0.
uint32_t ps_threads_refresh(struct ps_threads *threads);

// Holds each thread in turn, and tells `recording` of it. Returns how many were sampled.
size_t ps_threads_sample(struct ps_threads *threads, const struct ps_waits *waits,
                         struct ps_recording *recording);

#endif
