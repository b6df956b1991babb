// Holding a thread for a moment with ptrace, so that it cannot tell.
#include "hold.h"

#include "profstream/base/alloc.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/user.h>

bool ps_hold_attach(pid_t tid)
{
    return ptrace(PTRACE_SEIZE, tid, 0L, 0L) == 0 || errno != ESRCH;
}

bool ps_hold_request(pid_t tid)
{
    return ptrace(PTRACE_INTERRUPT, tid, 0L, 0L) == 0;
}

bool ps_hold_has_stopped(pid_t tid)
{
    unsigned long message;
    return ptrace(PTRACE_GETEVENTMSG, tid, 0L, &message) == 0;
}

// A system call's numbers in 64-bit and in 32-bit code.
struct call_numbers {
    uint16_t wide, narrow;
};

static bool is_among(const struct call_numbers *calls, size_t count, uint64_t call, uint32_t bits)
{
    for (size_t i = 0; i < count; i++)
        if (call == (bits == 64 ? calls[i].wide : calls[i].narrow))
            return true;
    return false;
}

bool ps_hold_is_fragile(uint64_t call, uint32_t bits)
{
    // Those that signal(7) lists as failing with EINTR after a stop, and io_uring_enter, which does too.
    static const struct call_numbers calls[] = {
        {232, 256}, {281, 319}, {441, 441}, // epoll_wait, epoll_pwait, epoll_pwait2
        {128, 177}, {128, 421},             // rt_sigtimedwait, and its form with 64-bit times
        {220, 117}, {220, 420},             // semtimedop, through ipc or with 64-bit times
        {65, 117},                          // semop
        {208, 247}, {426, 426},             // io_getevents, io_uring_enter
        {45, 371},  {47, 372},  {299, 337}, // recvfrom, recvmsg, recvmmsg
        {44, 369},  {46, 370},  {42, 362},  // sendto, sendmsg, connect
        {299, 417}, {307, 345},             // recvmmsg with 64-bit times, sendmmsg
        {43, 102},  {288, 364},             // accept or socketcall, accept4
    };
    return is_among(calls, PS_COUNT(calls), call, bits);
}

bool ps_hold_is_fragile_on_socket(uint64_t call, uint32_t bits)
{
    static const struct call_numbers calls[] = {
        {0, 3},    {19, 145}, {327, 378}, // read, readv, preadv2
        {1, 4},    {20, 146}, {328, 379}, // write, writev, pwritev2
        {40, 187}, {40, 239}, {275, 313}, // sendfile, sendfile64, splice
    };
    return is_among(calls, PS_COUNT(calls), call, bits);
}

void ps_hold_release(const struct ps_event *stop)
{
    // Without an event, it stopped on its way to take a signal. The kernel keeps up a stop by SIGSTOP itself.
    const long signal_number = stop->status >> 8 ? 0 : stop->status;
    ptrace(PTRACE_DETACH, stop->tid, 0L, signal_number);
}

#ifdef __x86_64__

// The kernel's own results for a call that is to be restarted.
enum { RESTART_FIRST = 512, RESTART_UNLESS_HANDLED = 514, RESTART_LAST = 516 };
enum { CODE_SEGMENT_32 = 0x23, CLOSE_32 = 6, CLOSE_64 = 3 };

bool ps_hold_inspect(const struct ps_event *stop, struct ps_registers *registers)
{
    struct user_regs_struct all;
    if (ptrace(PTRACE_GETREGS, stop->tid, 0L, &all) != 0)
        return false;
    const bool is_32 = all.cs == CODE_SEGMENT_32;
    const int32_t call = (int32_t)all.orig_rax;
    const int64_t result = is_32 ? (int32_t)all.rax : (int64_t)all.rax;
    // A few calls, such as epoll_wait, fail with EINTR at any stop. They are made to restart like the rest,
    // unless a signal handler runs. Only close has done its work by then.
    const bool is_broken = call >= 0 && result == -EINTR && call != (is_32 ? CLOSE_32 : CLOSE_64);
    if (is_broken)
        ptrace(PTRACE_POKEUSER, stop->tid, offsetof(struct user, regs.rax), -(long)RESTART_UNLESS_HANDLED);
    *registers = (struct ps_registers){
        .ip = all.rip,
        .sp = all.rsp,
        .fp = all.rbp,
        .fs_base = all.fs_base,
        .gs_base = all.gs_base,
        .bits = is_32 ? 32 : 64,
        .is_in_call = call >= 0,
        .is_fragile = is_broken,
        .is_waiting = is_broken || (call >= 0 && result <= -RESTART_FIRST && result >= -RESTART_LAST),
    };
    return true;
}

#else

// The other tools build anywhere. The recorder refuses to start: see ps_target_open.
bool ps_hold_inspect(const struct ps_event *stop, struct ps_registers *registers)
{
    (void)stop;
    (void)registers;
    return false;
}

#endif
