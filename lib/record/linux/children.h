// The recorder as a parent and a tracer: the command that it launches, and the events that it waits for.
#ifndef PROFSTREAM_RECORD_LINUX_CHILDREN_H
#define PROFSTREAM_RECORD_LINUX_CHILDREN_H

#include "profstream/record/record.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/types.h>

struct ps_children {
    pid_t command; // or 0
    enum ps_command_fate fate;
    uint32_t status;
    bool are_all_gone;
    bool is_interrupted;      // the user wants the recording to end
    bool wants_pause;         // the user typed Ctrl-Z, or our job used the terminal from the background
    bool wants_save;          // the user sent SIGUSR1
    bool has_snapshot;        // one has been taken, which is yet to be reported
    atomic_bool is_attaching; // the sampler is in a call of ptrace that may wait for an exec

    sigset_t caught, mask_before;
    int own_schedule;  // our /proc/PID/schedstat
    bool counts_turns; // the kernel keeps the accounts in that file
    uint64_t quiet_us; // no thread that is yet to be reported stopped before this
    struct ps_buffer scratch;
};

// A traced thread that has stopped or ended. If `tid` is 0, the kernel has taken a snapshot of some thread.
struct ps_event {
    pid_t tid;
    bool is_stop;
    int status;        // of a stop: the signal, and above it the ptrace event
    uint64_t since_us; // it happened no earlier
};

// Starts to catch signals, and launches `command` unless it is NULL. Close it even after a failure.
bool ps_children_open(struct ps_children *children, const char *const *command, struct ps_error *error);
void ps_children_close(struct ps_children *children);

// Waits for an event, and returns false at `until_us` without one; if `is_idle`, also when the user
// interrupts. The caller must release a thread that has stopped before it calls again.
bool ps_children_next(struct ps_children *children, uint64_t until_us, bool is_idle, struct ps_event *event);

// An exec waits until the process's other threads are gone, and one that we trace goes only when we reap it.
// But attaching to a thread waits for the exec. So another thread must call this whenever the sampler is
// late. While that `is_attaching`, it reaps the traced threads that have ended, and they give no event.
void ps_children_unblock_exec(struct ps_children *children);

#endif
