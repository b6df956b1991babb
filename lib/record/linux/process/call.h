// The system call that a thread is in.
#ifndef PROFSTREAM_RECORD_LINUX_PROCESS_CALL_H
#define PROFSTREAM_RECORD_LINUX_PROCESS_CALL_H

#include <stdbool.h>
#include <stdint.h>

// Calls of one kind take the same first arguments.
enum ps_call_kind {
    PS_CALL_OTHER, // or none
    PS_CALL_CLOSE,
    PS_CALL_FUTEX,
    PS_CALL_PTRACE,
    PS_CALL_GETRANDOM,
    PS_CALL_COPY_FILE_RANGE,

    // These fail with EINTR, and do not go on, if their thread is woken for nothing.
    PS_CALL_EPOLL_WAIT,
    PS_CALL_EPOLL_PWAIT2,
    PS_CALL_SIGTIMEDWAIT,
    PS_CALL_SEMOP,
    PS_CALL_OTHER_WAIT,
    PS_CALL_SOCKETCALL, // on i386, with the real call and its arguments in memory

    // So do these, on a socket that has a timeout. They may also return a short count.
    PS_CALL_READ,
    PS_CALL_READV,
    PS_CALL_WRITE,
    PS_CALL_WRITEV,
    PS_CALL_SENDTO,
    PS_CALL_SENDMSG,
    PS_CALL_RECVFROM,
    PS_CALL_RECVMSG,
    PS_CALL_SENDFILE,
    PS_CALL_SPLICE,
};

enum { PS_CALL_ARGUMENTS = 6 };

struct ps_system_call {
    enum ps_call_kind kind;
    int32_t number; // -1 if the thread is in no call, as in a page fault
    uint64_t arguments[PS_CALL_ARGUMENTS];
    uint64_t sp, ip;
};

// `bits` is that of the code that makes the call.
enum ps_call_kind ps_call_kind_of(int32_t number, uint32_t bits);
int32_t ps_call_number_of(enum ps_call_kind kind, uint32_t bits); // of the plainest call of that kind

enum ps_call_status {
    PS_CALL_RUNNABLE, // the kernel will not say where it is
    PS_CALL_BLOCKED,
    PS_CALL_GONE, // it has exited, or never had a stack
};

// Reads a thread's open /proc/PID/syscall, which does not disturb it. Fills `*call` if it is blocked.
enum ps_call_status ps_call_read(int file, uint32_t bits, struct ps_system_call *call);

// Says whether the thread is still blocked as it was, so that what was read of it meanwhile holds.
bool ps_call_is_unchanged(int file, uint32_t bits, const struct ps_system_call *call);

// Says whether the call is a wait with no timeout, so that starting it again changes nothing.
bool ps_call_is_untimed_wait(const struct ps_system_call *call);

#endif
