// Making the scheduler consider the recorder often.
//
// A thread that wakes takes the processor only if the scheduler finds it the most deserving just then. A
// short time slice makes that likely. But if it loses, the choice is not made again until the kernel's own
// tick, which may be 4 ms away, or two of our ticks at 500 Hz. So whenever the recorder is late, a second
// thread wakes on the same processor and goes straight back to sleep, and each time the scheduler must choose
// anew. While the recorder is on time, that thread never wakes.
#define _GNU_SOURCE
#include "punctual.h"

#include "../system.h"

#include "profstream/base/alloc.h"

#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { SLICE_NS = 100000, NUDGE_US = 400, SECOND_US = 1000000 };

struct ps_punctual {
    struct ps_children *children;
    int timer;
    struct ps_worker *nudger;
    atomic_int nudger_tid; // or 0
    atomic_bool is_stopping;
    int cpu; // that the nudger is bound to, or -1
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

static void nudge(void *context)
{
    struct ps_punctual *punctual = context;
    punctual->nudger_tid = gettid();
    uint64_t expiries;
    while (!punctual->is_stopping &&
           (read(punctual->timer, &expiries, sizeof expiries) > 0 || errno == EINTR))
        ps_children_unblock_exec(punctual->children);
}

static void nudge_from(const struct ps_punctual *punctual, uint64_t start_us)
{
    const struct itimerspec times = {
        .it_value = {(time_t)(start_us / SECOND_US), (long)(start_us % SECOND_US * 1000)},
        .it_interval = {0, NUDGE_US * 1000L},
    };
    timerfd_settime(punctual->timer, TFD_TIMER_ABSTIME, &times, NULL);
}

struct ps_punctual *ps_punctual_start(struct ps_children *children)
{
    shorten_slice();
    const int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (timer < 0)
        return NULL;
    struct ps_punctual *punctual = ps_alloc(1, sizeof *punctual);
    punctual->timer = timer;
    punctual->cpu = -1;
    punctual->children = children;
    nudge_from(punctual, ps_clock_us() + NUDGE_US);
    if (ps_worker_start(&punctual->nudger, nudge, punctual, &(struct ps_error){0}))
        return punctual;
    close(timer);
    free(punctual);
    return NULL;
}

void ps_punctual_stop(struct ps_punctual *punctual)
{
    if (!punctual)
        return;
    punctual->is_stopping = true;
    nudge_from(punctual, ps_clock_us());
    ps_worker_join(punctual->nudger);
    close(punctual->timer);
    free(punctual);
}

void ps_punctual_rest(struct ps_punctual *punctual, uint64_t due_us)
{
    if (!punctual)
        return;
    nudge_from(punctual, due_us + NUDGE_US);
    const int cpu = sched_getcpu();
    if (cpu == punctual->cpu || cpu < 0 || !punctual->nudger_tid)
        return;
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET((size_t)cpu, &only);
    sched_setaffinity(punctual->nudger_tid, sizeof only, &only);
    punctual->cpu = cpu;
}
