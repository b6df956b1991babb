// One thread of the process, as threads.c keeps it and take.c samples it.
#ifndef PROFSTREAM_RECORD_LINUX_LIVE_THREAD_H
#define PROFSTREAM_RECORD_LINUX_LIVE_THREAD_H

#include "changes.h"
#include "copy.h"
#include "hold.h"
#include "schedule.h"
#include "snapshot.h"
#include "timer.h"

enum { PS_THREAD_NAME_BYTES = 16 };

enum ps_request { PS_REQUEST_NONE, PS_REQUEST_STOP, PS_REQUEST_SNAPSHOT };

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

    struct ps_changes changes;
    bool lacks_changes;

    // A request lasts until the thread gets a processor, which may be many ticks later.
    enum ps_request request;
    uint64_t asked_us; // for a snapshot, in the latest tick that wanted it
    struct ps_schedule asked_schedule;
    struct ps_thread_copy late; // from an answer between two ticks
    uint64_t held_us;           // not yet told of

    struct ps_timer *timer; // or NULL
    uint32_t steady_ticks;  // in a row at which the timer would have served
    bool is_timed, was_stopped, lacks_timer;

    struct ps_snapshot *snapshot; // or NULL
    bool lacks_snapshot;
    bool is_too_deep; // a snapshot could not hold its latest copy
    bool is_fragile;  // it has been seen in a call of the kind that ps_hold_is_fragile tells
    bool has_had_children;

    // Of the present tick.
    bool is_listed, needs_request, is_refused;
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

void ps_live_thread_set_request(struct ps_threads *threads, struct ps_live_thread *thread,
                                enum ps_request request);
void ps_live_thread_set_fragile(struct ps_threads *threads, struct ps_live_thread *thread);

// blocked.c

// Reads a blocked thread where it lies. Returns false if it must be asked for its sample instead.
bool ps_live_thread_take_blocked(struct ps_threads *threads, struct ps_live_thread *thread);

// Under Wine, looks for the TEB of a thread that has stopped.
void ps_live_thread_probe(const struct ps_threads *threads, struct ps_live_thread *thread,
                          const struct ps_registers *registers);

// spare.c

// Requests a snapshot. Returns false if the thread must be stopped instead.
bool ps_live_thread_spare(struct ps_threads *threads, struct ps_live_thread *thread);

// Fills `copy` from the snapshot that was requested, and returns it, or NULL if it has not come.
const struct ps_perf_sample *ps_live_thread_take_snapshot(struct ps_threads *threads,
                                                          struct ps_live_thread *thread,
                                                          struct ps_thread_copy *copy);

// Takes back the thread's request, if it is for a snapshot.
void ps_live_thread_cancel_snapshot(struct ps_threads *threads, struct ps_live_thread *thread);

#endif
