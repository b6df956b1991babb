// The system's functions that do nothing but enter the kernel and block. Those that spin first are left out.
#include "waits.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/waits.h"

static const char *const windows_waits[] = {PS_WINDOWS_WAITS};

// clang-format off
static const char *const libc_waits[] = {
    "futex", "futex_wait", "__futex_abstimed_wait_common", "__futex_abstimed_wait_cancelable64",
    "__lll_lock_wait", "__lll_lock_wait_private", "pthread_cond_wait", "pthread_cond_timedwait", "pthread_join",
    "nanosleep", "clock_nanosleep", "pause", "sigsuspend", "sigtimedwait", "wait4", "waitid", "waitpid",
    "poll", "ppoll", "select", "pselect", "epoll_wait", "epoll_pwait", "epoll_pwait2", "accept", "accept4",
};
// clang-format on

static bool is_among(struct ps_text name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (ps_text_is(name, names[i]))
            return true;
    return false;
}

// A game may well have a `pause` or a `select` of its own.
static bool is_c_library(struct ps_text module)
{
    static const char *const prefixes[] = {"libc.", "libc-", "libpthread", "ld-musl"};
    for (size_t i = 0; i < PS_COUNT(prefixes); i++)
        if (ps_text_starts(module, prefixes[i]))
            return true;
    return false;
}

bool ps_is_wait(const struct ps_module_file *file, struct ps_text function)
{
    if (is_c_library(ps_text_of(file->module)))
        return is_among(function, libc_waits, PS_COUNT(libc_waits));
    return file->image->is_library && is_among(function, windows_waits, PS_COUNT(windows_waits));
}
