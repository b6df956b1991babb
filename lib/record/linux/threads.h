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
    uint64_t period_us;          // between ticks

    // What the taking has found.
    bool saw_unknown_address; // the space must be read again before the threads are told of
    bool has_held;
    uint32_t refusals;  // of ptrace so far, that waiting would not cure
    size_t asked_count; // threads that have yet to answer a request
    size_t owed_stops;  // those of them that will stop, whether we listen or not

    struct ps_live_thread *items; // by Unix id
    size_t count, capacity, timer_count, changes_count;
    size_t fragile_count; // of all threads so far, since the next is likely to do as an earlier one did
    uint64_t copies;      // made so far
    uint64_t no_core_us;  // when, in this tick, the process was last seen not to be dumping core
    int status;           // the main thread's file of that name, or -1; the owner sets it
    bool has_mapped_code; // one that has exited since we last asked
    bool has_told;
    struct ps_buffer line, line_after, scratch;
};

void ps_threads_free(struct ps_threads *threads);

// Copies each thread's position and stack. It does not wait for one that has no processor to stop on.
void ps_threads_take(struct ps_threads *threads);

enum ps_code_news {
    PS_CODE_SAME,    // but a thread that is only milliseconds old is not asked yet
    PS_CODE_UNKNOWN, // the kernel will not tell for every thread
    PS_CODE_MAPPED,
};

// Says whether the threads may have mapped code since the last call.
enum ps_code_news ps_threads_code_news(struct ps_threads *threads);

// Returns the main thread's id as the stream has it, or 0 if that is not yet known.
uint32_t ps_threads_main_tid(const struct ps_threads *threads);

// The same for the thread with this Unix id.
uint32_t ps_threads_stream_tid(const struct ps_threads *threads, pid_t tid);

void ps_threads_tell(struct ps_threads *threads, struct ps_recording *recording);

// Tells only of the copies that were taken since the last tick.
void ps_threads_tell_late(struct ps_threads *threads, struct ps_recording *recording);

// Copies a thread that answered between two ticks, and releases it if it stopped. Give it every event.
void ps_threads_take_late(struct ps_threads *threads, const struct ps_event *event);

// Takes back the requests that can be, which are those for snapshots.
void ps_threads_cancel_snapshots(struct ps_threads *threads);

#endif
