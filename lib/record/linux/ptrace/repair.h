// Repairing the system call that a stop broke into, so that the thread cannot tell.
#ifndef PROFSTREAM_RECORD_LINUX_PTRACE_REPAIR_H
#define PROFSTREAM_RECORD_LINUX_PTRACE_REPAIR_H

#include "../process/process.h"
#include "transfer.h"

// As an x86-64 kernel gives them to a tracer, for 32-bit code too.
struct ps_registers {
    uint64_t r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax;
    uint64_t ip, cs, flags, sp, ss, fs_base, gs_base, ds, es, fs, gs;
};

// The addresses of two short runs of the program's own code, or 0.
struct ps_gadgets {
    uint64_t call;   // makes a system call, and returns
    uint64_t result; // pops the result's register, and returns
};

// Looks for those that are missing in the modules that are new.
void ps_gadgets_find(struct ps_gadgets *gadgets, const struct ps_process *process);

// If a blocked thread is in a call that we made for it, moves `call` to where the thread's own call was made.
void ps_gadgets_see_through(const struct ps_gadgets *gadgets, const struct ps_process *process,
                            struct ps_system_call *call);

enum { PS_CHAIN_WORDS = 3 };

struct ps_repair {
    struct ps_registers registers; // the thread's own
    struct ps_transfer transfer;
    struct ps_gadgets gadgets;
    uint64_t under_chain[PS_CHAIN_WORDS];
    uint64_t call_ip; // of the call that we make for it, or 0 if we make none
    bool has_entered;
    bool was_waiting; // the stop took it out of a wait, which it will go back to
};

// Comes first at any stop. Reads the registers, and makes a call that failed with EINTR start again.
bool ps_repair_begin(struct ps_repair *repair, pid_t tid, const struct ps_process *process,
                     struct ps_gadgets gadgets);

// Comes next, with the stop's status from waitid. Returns true if it has let the thread go on with a
// transfer, and must be called again at its next stop. Otherwise the thread is ready to be released.
bool ps_repair_continue(struct ps_repair *repair, int status);

// Returns the signal that a stop with this status must pass on, or 0.
int ps_stop_signal(int status);

#endif
