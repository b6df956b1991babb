// Making the scheduler consider the recorder often.
//
// A thread that wakes takes the processor only if the scheduler finds it the most deserving just then. A
// short time slice makes that likely. But if it loses, the choice is not made again until the kernel's own
// tick, which may be 4 ms away, or two of our ticks at 500 Hz. So whenever the recorder is late, a second
// thread wakes on the same processor and goes straight back to sleep, and each time the scheduler must choose
// anew. While the recorder is on time, that thread never wakes.
#define _GNU_SOURCE
#include "watchdog.h"

#include "../system.h"

#include "profstream/base/alloc.h"

#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { SLICE_NS = 100000, OVERDUE_US = 400, SECOND_US = 1000000 };

struct ps_watchdog {
    int timer;
    struct ps_worker *worker;
    atomic_int tid; // or 0
    atomic_bool is_stopping;
    int cpu; // that the worker is bound to, or -1
};

// Kernels before Linux 6.12 accept this and ignore it.
static void shorten_slice(void)
{
    // As sched_setattr(2) gives it. The kernel's header for it clashes with the C library's.
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.runtime_ns = SLICE_NS;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void keep_waking(void *context)
{
    struct ps_watchdog *watchdog = context;
    watchdog->tid = gettid();
    uint64_t expiries;
    while (!watchdog->is_stopping &&
           (read(watchdog->timer, &expiries, sizeof expiries) > 0 || errno == EINTR))
        continue;
}

static void wake_from(const struct ps_watchdog *watchdog, uint64_t start_us)
{
    const struct itimerspec times = {
        .it_value = {(time_t)(start_us / SECOND_US), (long)(start_us % SECOND_US * 1000)},
        .it_interval = {0, OVERDUE_US * 1000L},
    };
    timerfd_settime(watchdog->timer, TFD_TIMER_ABSTIME, &times, NULL);
}

struct ps_watchdog *ps_watchdog_start(void)
{
    shorten_slice();
    const int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (timer < 0)
        return NULL;
    struct ps_watchdog *watchdog = ps_alloc(1, sizeof *watchdog);
    watchdog->timer = timer;
    watchdog->cpu = -1;
    wake_from(watchdog, ps_clock_us() + OVERDUE_US);
    if (ps_worker_start(&watchdog->worker, keep_waking, watchdog, &(struct ps_error){0}))
        return watchdog;
    close(timer);
    free(watchdog);
    return NULL;
}

void ps_watchdog_stop(struct ps_watchdog *watchdog)
{
    if (!watchdog)
        return;
    watchdog->is_stopping = true;
    wake_from(watchdog, ps_clock_us());
    ps_worker_join(watchdog->worker);
    close(watchdog->timer);
    free(watchdog);
}

void ps_watchdog_rest(struct ps_watchdog *watchdog, uint64_t due_us)
{
    if (!watchdog)
        return;
    // A time of 0 turns the timer off.
    wake_from(watchdog, due_us == UINT64_MAX ? 0 : due_us + OVERDUE_US);
    const int cpu = sched_getcpu();
    if (cpu == watchdog->cpu || cpu < 0 || !watchdog->tid)
        return;
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET((size_t)cpu, &only);
    sched_setaffinity(watchdog->tid, sizeof only, &only);
    watchdog->cpu = cpu;
}
