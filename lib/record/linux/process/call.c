// Telling system calls apart, in 64-bit and in 32-bit code.
#include "call.h"

#include "profstream/base/alloc.h"
#include "profstream/base/text.h"

#include <errno.h>
#include <unistd.h>

static const struct {
    enum ps_call_kind kind;
    int16_t wide, narrow;
} calls[] = {
    {PS_CALL_CLOSE, 3, 6},
    {PS_CALL_FUTEX, 202, 240},
    {PS_CALL_FUTEX, 202, 422}, // with 64-bit times
    {PS_CALL_PTRACE, 101, 26},
    {PS_CALL_GETRANDOM, 318, 355},
    {PS_CALL_COPY_FILE_RANGE, 326, 377},
    {PS_CALL_EPOLL_WAIT, 232, 256},
    {PS_CALL_EPOLL_WAIT, 281, 319}, // epoll_pwait
    {PS_CALL_EPOLL_PWAIT2, 441, 441},
    {PS_CALL_SIGTIMEDWAIT, 128, 177},
    {PS_CALL_SIGTIMEDWAIT, 128, 421}, // with 64-bit times
    {PS_CALL_OTHER_WAIT, 220, 117},   // semtimedop, or ipc
    {PS_CALL_OTHER_WAIT, 220, 420},   // with 64-bit times
    {PS_CALL_SEMOP, 65, 117},
    {PS_CALL_OTHER_WAIT, 208, 247}, // io_getevents
    {PS_CALL_OTHER_WAIT, 426, 426}, // io_uring_enter
    {PS_CALL_OTHER_WAIT, 42, 362},  // connect
    {PS_CALL_OTHER_WAIT, 43, 364},  // accept
    {PS_CALL_OTHER_WAIT, 288, 364}, // accept4
    {PS_CALL_OTHER_WAIT, 299, 337}, // recvmmsg
    {PS_CALL_OTHER_WAIT, 299, 417}, // with 64-bit times
    {PS_CALL_OTHER_WAIT, 307, 345}, // sendmmsg
    {PS_CALL_SOCKETCALL, -2, 102},
    {PS_CALL_READ, 0, 3},
    {PS_CALL_READ, 17, 180}, // pread64
    {PS_CALL_READV, 19, 145},
    {PS_CALL_READV, 295, 333}, // preadv
    {PS_CALL_READV, 327, 378}, // preadv2
    {PS_CALL_WRITE, 1, 4},
    {PS_CALL_WRITEV, 20, 146},
    {PS_CALL_WRITEV, 328, 379}, // pwritev2
    {PS_CALL_SENDTO, 44, 369},
    {PS_CALL_SENDMSG, 46, 370},
    {PS_CALL_RECVFROM, 45, 371},
    {PS_CALL_RECVMSG, 47, 372},
    {PS_CALL_SENDFILE, 40, 187},
    {PS_CALL_SENDFILE, 40, 239}, // sendfile64
    {PS_CALL_SPLICE, 275, 313},
};

enum ps_call_kind ps_call_kind_of(int32_t number, uint32_t bits)
{
    for (size_t i = 0; i < PS_COUNT(calls); i++)
        if (number == (bits == 64 ? calls[i].wide : calls[i].narrow))
            return calls[i].kind;
    return PS_CALL_OTHER;
}

int32_t ps_call_number_of(enum ps_call_kind kind, uint32_t bits)
{
    for (size_t i = 0; i < PS_COUNT(calls); i++)
        if (kind == calls[i].kind)
            return bits == 64 ? calls[i].wide : calls[i].narrow;
    return -1;
}

// The line is `running`, or `NUMBER ARGUMENT... SP IP`, or `-1 SP IP`.
enum ps_call_status ps_call_read(int file, uint32_t bits, struct ps_system_call *call)
{
    char bytes[256];
    const ssize_t length = pread(file, bytes, sizeof bytes, 0);
    if (length <= 0)
        return length < 0 && errno == ESRCH ? PS_CALL_GONE : PS_CALL_RUNNABLE;
    struct ps_text line = {bytes, (size_t)length - 1};
    struct ps_system_call found = {.number = -1};
    uint64_t number;
    if (ps_text_decimal(ps_text_word(&line), &number)) {
        found.number = (int32_t)number;
        found.kind = ps_call_kind_of(found.number, bits);
        for (size_t i = 0; i < PS_CALL_ARGUMENTS; i++)
            ps_text_address(ps_text_word(&line), &found.arguments[i]);
    }
    if (!ps_text_address(ps_text_word(&line), &found.sp) || !ps_text_address(ps_text_word(&line), &found.ip))
        return PS_CALL_RUNNABLE;
    *call = found;
    // A main thread that has exited stays listed, with no stack, as do the kernel's workers.
    return found.sp && found.ip ? PS_CALL_BLOCKED : PS_CALL_GONE;
}

bool ps_call_is_unchanged(int file, uint32_t bits, const struct ps_system_call *call)
{
    struct ps_system_call now;
    return ps_call_read(file, bits, &now) == PS_CALL_BLOCKED && memcmp(&now, call, sizeof now) == 0;
}

bool ps_call_is_untimed_wait(const struct ps_system_call *call)
{
    switch (call->kind) {
    case PS_CALL_EPOLL_WAIT:
        return (int32_t)call->arguments[3] < 0;
    case PS_CALL_EPOLL_PWAIT2:
        return call->arguments[3] == 0;
    case PS_CALL_SIGTIMEDWAIT:
        return call->arguments[2] == 0;
    default:
        return call->kind == PS_CALL_SEMOP;
    }
}
