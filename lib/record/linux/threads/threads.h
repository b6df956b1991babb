// The one table of a process's threads, and a copy of each at every tick.
#ifndef PROFSTREAM_RECORD_LINUX_THREADS_THREADS_H
#define PROFSTREAM_RECORD_LINUX_THREADS_THREADS_H

#include "../perf/activity.h"
#include "../perf/sampler.h"
#include "../process/proc.h"
#include "../process/staleness.h"
#include "../process/tebs.h"
#include "../ptrace/tracer.h"

enum ps_thread_phase {
    PS_THREAD_NEW,       // it has never had a processor, and has no stack to show
    PS_THREAD_ACTIVE,    // it must be looked at again
    PS_THREAD_ASLEEP,    // it has not run since it was copied as it lay blocked
    PS_THREAD_WOKEN,     // nor has this one, which now waits for a processor
    PS_THREAD_REQUESTED, // the kernel's sample, or the tracer's answer, is still to come
    PS_THREAD_REFUSED,   // we could not ask for either
    PS_THREAD_GONE,
};

struct ps_live_thread {
    uint32_t tid;
    uint32_t inner_tid;     // as the process sees it, which differs in a container; 0 until it is needed
    int syscall, schedstat; // those files of /proc/PID/task/TID, or -1
    char name[16];
    uint64_t born_us, age, named_age; // the last two are in ticks
    uint64_t listing;                 // the latest that had it
    uint64_t teb;                     // under Wine, or 0
    uint32_t windows_tid, teb_searches;

    enum ps_thread_phase phase;
    struct ps_system_call call;            // that it was last seen blocked in
    struct ps_schedule schedule;           // kept up only where the kernel does not report its activity
    struct ps_activity_record last_switch; // where it does
    uint64_t ran_us;                       // the latest tick before which it had run
    bool has_blocked;                      // since the last request
    struct ps_time_range queued;           // since the request for a sample
    struct ps_sampler *sampler;            // or NULL
    enum ps_fragility fragility;
    bool is_addressee; // of signals, when it was last asked to stop

    struct ps_thread_copy now;  // for the present tick
    struct ps_thread_copy late; // for the earlier ticks of a request
    uint64_t lost_us;           // not yet reported
    struct ps_thread_record record;
};

struct ps_threads {
    struct ps_process *process;
    struct ps_staleness *staleness;
    DIR *tasks;
    struct ps_live_thread *items; // by Unix id
    size_t count, capacity;
    uint64_t period_us;                 // between ticks, which the owner sets
    uint64_t listings, copies, tick_us; // so far, and the latest
    bool needs_listing;
    bool counts_turns; // the kernel keeps the scheduler's accounts
    struct ps_tebs tebs;
    struct ps_buffer scratch;

    enum ps_perf_access access;
    struct ps_activity *activity; // or NULL

    // Where perf events are refused.
    struct ps_tracer *tracer; // or NULL
    struct ps_gadgets gadgets;
    size_t pending_stops;
    uint64_t stops, forbidden_stops; // so far
};

// table.c

// The first three members must be set. Sampling may begin once the process's word size is known.
void ps_threads_open(struct ps_threads *threads);

// If there is a tracer, ps_threads_settle must come first.
void ps_threads_close(struct ps_threads *threads);

struct ps_live_thread *ps_threads_find(const struct ps_threads *threads, pid_t tid); // or NULL

// Takes in new threads and forgets those that have exited, if there is a sign of either.
void ps_threads_list(struct ps_threads *threads);

// Opens a file of the thread's in /proc, or returns -1.
int ps_threads_open_file(const struct ps_threads *threads, const struct ps_live_thread *thread,
                         const char *name);

// Returns the id that the stream has for a Unix id, or 0 if that is not yet known.
uint32_t ps_threads_stream_tid(const struct ps_threads *threads, pid_t tid);

// Returns the lock that a blocked thread waits for, with its owner's id in the stream.
struct ps_lock_wait ps_threads_find_lock(struct ps_threads *threads, const struct ps_live_thread *thread);

// Gives the recording the late copies. Unless it is to give `all`, those wait that newer mappings may help.
void ps_threads_emit_late(struct ps_threads *threads, struct ps_recording *recording, bool all);
void ps_threads_emit(struct ps_threads *threads, struct ps_recording *recording);

// sample.c

// Copies each thread's position and stack, or asks for them.
void ps_threads_sample(struct ps_threads *threads);

// Collects what is still to come, as late copies. No thread is traced afterwards.
void ps_threads_settle(struct ps_threads *threads);

#endif
