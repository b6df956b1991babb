// One thread of the process, as threads.c keeps it and take.c samples it.
#ifndef PROFSTREAM_RECORD_LINUX_LIVE_THREAD_H
#define PROFSTREAM_RECORD_LINUX_LIVE_THREAD_H

#include "copy.h"
#include "schedule.h"
#include "timer.h"

enum { PS_THREAD_NAME_BYTES = 16 };

struct ps_live_thread {
    uint32_t tid;
    uint32_t inner_tid;     // as the process sees it, which differs in a container; 0 until it is needed
    int syscall, schedstat; // those files of /proc/PID/task/TID, or -1
    char name[PS_THREAD_NAME_BYTES];
    uint64_t born_us, age; // in ticks
    bool has_run;
    struct ps_wine_thread windows;
    uint32_t probes;
    uint64_t probed_sp;
    struct ps_schedule blocked_schedule; // when `now` was read from it as it lay blocked, or zeroed

    // A request to stop lasts until the thread gets a processor, which may be many ticks later.
    bool is_asked;
    uint64_t asked_us;
    struct ps_schedule asked_schedule;
    struct ps_thread_copy late; // from a stop between two ticks
    uint64_t held_us;           // not yet told of

    struct ps_timer *timer; // or NULL
    uint32_t steady_ticks;  // in a row at which the timer would have served
    bool is_timed, was_stopped, lacks_timer;

    // Of the present tick.
    bool is_listed, needs_stop, is_refused;
    bool is_answered; // `now` also stands for the earlier ticks of a request
    struct ps_thread_copy now;
};

// threads.c

struct ps_live_thread *ps_threads_find(const struct ps_threads *threads, pid_t tid); // or NULL

// Takes in new threads, and forgets those that have exited.
void ps_threads_list(struct ps_threads *threads);

// Opens a file of the thread's in /proc, or returns -1.
int ps_live_thread_open(const struct ps_threads *threads, const struct ps_live_thread *thread,
                        const char *name);

#endif
