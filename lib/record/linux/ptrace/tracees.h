// The threads that the tracer has, and the steps that take each from a request to its release.
#ifndef PROFSTREAM_RECORD_LINUX_PTRACE_TRACEES_H
#define PROFSTREAM_RECORD_LINUX_PTRACE_TRACEES_H

#include "../process/copy.h"
#include "../process/schedule.h"
#include "repair.h"
#include "wineserver.h"

// What a signal that the program ignores would do to a thread, if the kernel passed it to that one.
enum ps_fragility {
    PS_STURDY,
    PS_FRAGILE,         // it would break the call that the thread was last seen in
    PS_FRAGILE_UNTIMED, // and that call has no timeout
};

struct ps_stop_request {
    pid_t tid;
    bool wants_copy;   // if not, it is only a fragile bystander
    bool is_addressee; // of signals for the whole process
    enum ps_fragility fragility;
    int syscall, schedstat; // the thread's files, which must stay open until the answer
    struct ps_schedule schedule;
    uint64_t teb;
    struct ps_gadgets gadgets;
};

enum ps_stop_outcome {
    PS_STOP_MISSED, // the thread is exiting
    PS_STOP_COPIED,
    PS_STOP_TAKEN,     // another tracer has it for a moment
    PS_STOP_FORBIDDEN, // a debugger has it, or we may not trace it
};

struct ps_stop_answer {
    pid_t tid;
    enum ps_stop_outcome outcome;
    struct ps_thread_copy copy; // the receiver frees its stack
    uint64_t lost_us;
};

// All the calls must come from one thread, which is the tracer that the kernel knows.
struct ps_tracees {
    // The owner sets these.
    struct ps_process *process;
    int status; // that file of the process's
    struct ps_wineserver server;
    uint64_t woken_us; // no stop that is yet to be taken came before this

    struct ps_tracee *items;
    size_t count, capacity;
    uint64_t storm_end_us;
    struct ps_buffer answers; // for the owner to take
    struct ps_buffer scratch;
};

void ps_tracees_free(struct ps_tracees *tracees);
void ps_tracees_take_request(struct ps_tracees *tracees, const struct ps_stop_request *request);

// Deals with the threads that have stopped or ended. Returns false if the process has ended.
bool ps_tracees_take_events(struct ps_tracees *tracees);

// A main thread that exits before the others gives no event,
// and nor does a thread that another of ours reaps.
void ps_tracees_check_for_ends(struct ps_tracees *tracees);

// Acts on the requests. Returns when to call again at the latest, by ps_clock_us.
uint64_t ps_tracees_advance(struct ps_tracees *tracees);

bool ps_tracees_are_stopping(const struct ps_tracees *tracees);

// Says whether no event is awaited. Any threads that are still attached go free when the tracer exits.
bool ps_tracees_are_idle(const struct ps_tracees *tracees);

// Forgets them all, for a tracer that is about to exit.
void ps_tracees_abandon(struct ps_tracees *tracees);

#endif
