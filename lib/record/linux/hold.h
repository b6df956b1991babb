// Holding a thread for a moment with ptrace, so that it cannot tell.
#ifndef PROFSTREAM_RECORD_LINUX_HOLD_H
#define PROFSTREAM_RECORD_LINUX_HOLD_H

#include "children.h"

struct ps_registers {
    uint64_t ip, sp, fp;
    uint64_t fs_base, gs_base;
    uint32_t bits;   // of the code that it runs
    bool is_in_call; // it was in a system call
    bool is_fragile; // that call would have failed with EINTR, had it not been mended
    bool is_waiting; // it was taken out of a blocking call, which it will go back to
};

// Attaches to a thread, which runs on. Returns false only if it has gone: a refusal looks the same as a
// thread that is still ours from an earlier request, and shows in the next call.
bool ps_hold_attach(pid_t tid);

// Asks an attached thread to stop, which ps_children_next will report. Returns false if it is not ours.
bool ps_hold_request(pid_t tid);

// Says whether a thread that was asked to stop has done so.
bool ps_hold_has_stopped(pid_t tid);

// Says whether the system call of this number fails with EINTR when it is woken for nothing, instead of going
// on. After a stop it is restarted, but its timeout then starts afresh.
bool ps_hold_is_fragile(uint64_t call, uint32_t bits);

// The same for a call that does so only if its first argument is a socket that has a timeout.
bool ps_hold_is_fragile_on_socket(uint64_t call, uint32_t bits);

// Every stop needs both of these, in this order. The first also mends a call that the stop broke into.
bool ps_hold_inspect(const struct ps_event *stop, struct ps_registers *registers);
void ps_hold_release(const struct ps_event *stop);

#endif
