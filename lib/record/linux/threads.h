// Taking a copy of every thread of a process. One that is blocked is read where it lies.
#ifndef PROFSTREAM_RECORD_LINUX_THREADS_H
#define PROFSTREAM_RECORD_LINUX_THREADS_H

#include "proc.h"
#include "wine.h"

struct ps_threads {
    // The owner sets these.
    pid_t pid;
    DIR *tasks;
    const struct ps_space *space;
    struct ps_children *children;
    struct ps_wine wine;
    uint32_t bits;               // of the program
    uint64_t entry, stack_start; // of the main thread

    // What the last taking found.
    bool saw_unknown_address; // the space must be read again before the threads are told of
    bool has_held;
    uint32_t refusals; // of ptrace, so far

    struct ps_live_thread *items; // by Unix id
    size_t count, capacity;
    struct ps_buffer line, line_after;
};

void ps_threads_free(struct ps_threads *threads);

// Copies each thread's position and stack. None is held when it returns.
void ps_threads_take(struct ps_threads *threads);

// Returns the main thread's id as the stream has it, or 0 if that is not yet known.
uint32_t ps_threads_main_tid(const struct ps_threads *threads);

void ps_threads_tell(struct ps_threads *threads, struct ps_recording *recording);

// Releases a thread that stopped too late for its tick. Any other event is passed over.
void ps_threads_release_late(struct ps_threads *threads, const struct ps_event *event);

#endif
