// Hardware breakpoints on every thread of a process.
//
// The kernel gives no ring buffer to an event that new threads inherit, unless there is one for each
// processor. So each thread gets events of its own. One more event on each thread reports at once the threads
// that it starts, so that their first calls are not missed.
#define _GNU_SOURCE
#include "breakpoints.h"

#include "../linux/perf/ring.h"
#include "../linux/process/proc.h"
#include "../system.h"

#include "profstream/base/alloc.h"
#include "profstream/base/rank.h"

#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

// The words of a record after its header. A sample ends before the stack.
enum { WORD_IP = 1, WORD_TIME, WORD_STACK_SIZE, WORD_STACK, LOST_COUNT = 2 };

// A hit takes 48 bytes.
enum { MAIN_RING_PAGES = 16, OTHER_RING_PAGES = 4 };

struct thread {
    uint32_t tid;
    bool is_listed, has_ended, may_trap;
    int births, timer; // each or -1
    struct ps_ring birth_ring;
    struct ps_ring hit_ring;
    int events[PS_BREAKPOINTS]; // each or -1; all write to the first one's ring
    uint64_t addresses[PS_BREAKPOINTS];
    uint64_t lost; // since its last hit
};

struct ps_breakpoints {
    pid_t pid;
    bool only_graphics_threads, is_muted;
    DIR *tasks;             // or NULL
    struct thread *threads; // by id
    size_t thread_count, thread_capacity;
    struct ps_hit *hits;
    size_t hit_count, hit_capacity;
    struct pollfd *polled;
    size_t polled_capacity;
};

// Events

static struct perf_event_attr breakpoint_at(uint64_t address)
{
    return (struct perf_event_attr){
        .type = PERF_TYPE_BREAKPOINT,
        .size = sizeof(struct perf_event_attr),
        .bp_type = HW_BREAKPOINT_X,
        .bp_addr = address,
        .bp_len = sizeof(long), // as the kernel demands of an execute breakpoint
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TIME | PERF_SAMPLE_STACK_USER,
        .sample_stack_user = sizeof(uint64_t),
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
}

int ps_breakpoints_probe(void)
{
    struct perf_event_attr attributes = breakpoint_at(PS_RING_PAGE_BYTES);
    attributes.disabled = 1;
    return ps_perf_open(&attributes, 0);
}

static __attribute__((noinline)) void be_hit(void)
{
    __asm__ volatile("");
}

// A hit takes a microsecond or two on bare metal, and ten in a virtual machine.
uint64_t ps_breakpoints_cost_us(uint64_t hits)
{
    enum { ROUNDS = 5, TRIALS = 20 };
    struct perf_event_attr attributes = breakpoint_at((uintptr_t)be_hit);
    const int event = hits ? ps_perf_open(&attributes, 0) : -1;
    if (event < 0)
        return 0;
    uint64_t least_us = UINT64_MAX;
    for (int round = 0; round < ROUNDS; round++) {
        const uint64_t start_us = ps_clock_us();
        for (int i = 0; i < TRIALS; i++)
            be_hit();
        const uint64_t took_us = ps_clock_us() - start_us;
        least_us = PS_MIN(least_us, took_us);
    }
    close(event);
    return hits * least_us / TRIALS;
}

bool ps_breakpoints_explain(int cause, struct ps_error *error)
{
    enum { MOST_PARANOID = 2 };
    struct ps_buffer scratch = {0};
    const uint64_t paranoid =
        ps_proc_number(ps_proc_read(getpid(), "../sys/kernel/perf_event_paranoid", &scratch), "");
    ps_buffer_free(&scratch);
    if (cause == EACCES && paranoid > MOST_PARANOID)
        return ps_fail(error,
                       "kernel.perf_event_paranoid is %d, which forbids hardware breakpoints; run "
                       "`sudo sysctl kernel.perf_event_paranoid=2`",
                       (int)paranoid);
    if (cause == ENOSPC)
        return ps_fail(error,
                       "the hardware breakpoints are all taken, by a debugger or by the program itself");
    if (cause == ENOMEM)
        return ps_fail(error, "too much memory is locked; raise `ulimit -l` or kernel.perf_event_mlock_kb");
    if (cause == EMFILE)
        return ps_fail(error, "too many files are open; raise `ulimit -Hn`");
    return ps_fail(error,
                   "perf_event_open refuses a hardware breakpoint (%s); it needs "
                   "kernel.perf_event_paranoid at 2 or less, and in a container CAP_PERFMON",
                   strerror(cause));
}

// One thread

// Sets errno if it fails.
static bool open_births(struct thread *thread)
{
    struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE,
                                         .size = sizeof attributes,
                                         .config = PERF_COUNT_SW_DUMMY,
                                         .task = 1,
                                         .watermark = 1,
                                         .wakeup_watermark = 1,
                                         .exclude_kernel = 1,
                                         .exclude_hv = 1};
    thread->births = ps_perf_open(&attributes, (pid_t)thread->tid);
    if (thread->births < 0 || ps_ring_map(&thread->birth_ring, thread->births, 1))
        return thread->births >= 0;
    close(thread->births);
    thread->births = -1;
    errno = ENOMEM;
    return false;
}

// Says whether there was any news.
static bool read_births(const struct thread *thread)
{
    const struct ps_ring *ring = &thread->birth_ring;
    if (!ring->control || ps_ring_head(ring) == ps_ring_tail(ring))
        return false;
    ps_ring_release(ring, ps_ring_head(ring));
    return true;
}

static bool do_breakpoints_slow_their_line(void)
{
#ifdef __x86_64__
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}

static void open_timer(struct thread *thread)
{
    struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE,
                                         .size = sizeof attributes,
                                         .config = PERF_COUNT_SW_TASK_CLOCK,
                                         .sample_period = UINT64_C(1000) * PS_BREAKPOINT_SAMPLE_US,
                                         .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TIME,
                                         .exclude_kernel = 1,
                                         .exclude_hv = 1,
                                         .use_clockid = 1,
                                         .clockid = CLOCK_MONOTONIC};
    thread->timer = ps_perf_open(&attributes, (pid_t)thread->tid);
    if (thread->timer >= 0)
        ioctl(thread->timer, PERF_EVENT_IOC_SET_OUTPUT, thread->events[0]);
}

// Sets errno if it fails.
static bool open_breakpoint(struct thread *thread, size_t slot, uint64_t address, size_t pages)
{
    struct perf_event_attr attributes = breakpoint_at(address);
    const int event = ps_perf_open(&attributes, (pid_t)thread->tid);
    if (event < 0)
        return false;
    const bool has_ring =
        slot > 0 ? ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, thread->events[0]) == 0
                 : ps_ring_map(&thread->hit_ring, event, pages) || ps_ring_map(&thread->hit_ring, event, 1);
    if (has_ring) {
        thread->events[slot] = event;
        if (slot == 0 && do_breakpoints_slow_their_line())
            open_timer(thread);
        return true;
    }
    close(event);
    errno = ENOMEM;
    return false;
}

static bool set_breakpoint(struct thread *thread, size_t slot, uint64_t address, size_t pages)
{
    const int event = thread->events[slot];
    if (address == thread->addresses[slot])
        return true;
    // A failure is not tried again for the same address.
    thread->addresses[slot] = address;
    if (event < 0)
        return !address || open_breakpoint(thread, slot, address, pages);
    if (!address)
        return ioctl(event, PERF_EVENT_IOC_DISABLE, 0) == 0;
    struct perf_event_attr attributes = breakpoint_at(address);
    return ioctl(event, PERF_EVENT_IOC_MODIFY_ATTRIBUTES, &attributes) == 0;
}

static void read_thread(struct ps_breakpoints *breakpoints, struct thread *thread)
{
    const struct ps_ring *ring = &thread->hit_ring;
    if (!ring->control)
        return;
    const uint64_t head = ps_ring_head(ring);
    struct perf_event_header header;
    for (uint64_t at = ps_ring_tail(ring); at < head; at += PS_MAX(header.size, sizeof header)) {
        uint64_t words[WORD_STACK + 1];
        ps_ring_copy(ring, at, words, sizeof words);
        memcpy(&header, words, sizeof header);
        if (header.type == PERF_RECORD_LOST)
            thread->lost += words[LOST_COUNT];
        if (header.type != PERF_RECORD_SAMPLE)
            continue;
        const bool is_sample = header.size <= WORD_STACK_SIZE * sizeof *words;
        breakpoints->hits = ps_grow(breakpoints->hits, &breakpoints->hit_capacity, breakpoints->hit_count + 1,
                                    sizeof *breakpoints->hits);
        breakpoints->hits[breakpoints->hit_count++] = (struct ps_hit){
            words[WORD_IP], words[WORD_TIME], thread->lost, words[WORD_STACK], (pid_t)thread->tid, is_sample};
        thread->lost = is_sample ? thread->lost : 0;
    }
    ps_ring_release(ring, head);
}

// A breakpoint that is only turned off still keeps its register.
static void close_breakpoints(struct thread *thread)
{
    ps_ring_unmap(&thread->hit_ring);
    ps_proc_close(thread->timer);
    thread->timer = -1;
    for (size_t slot = 0; slot < PS_BREAKPOINTS; slot++) {
        ps_proc_close(thread->events[slot]);
        thread->events[slot] = -1;
        thread->addresses[slot] = 0;
    }
}

static void close_thread(struct thread *thread)
{
    close_breakpoints(thread);
    ps_ring_unmap(&thread->birth_ring);
    ps_proc_close(thread->births);
    thread->births = -1;
}

// All threads

struct ps_breakpoints *ps_breakpoints_create(pid_t pid, bool only_graphics_threads)
{
    struct ps_breakpoints *breakpoints = ps_alloc(1, sizeof *breakpoints);
    breakpoints->pid = pid;
    breakpoints->only_graphics_threads = only_graphics_threads;
    breakpoints->tasks = ps_proc_open_tasks(pid);
    return breakpoints;
}

void ps_breakpoints_destroy(struct ps_breakpoints *breakpoints)
{
    for (size_t i = 0; i < breakpoints->thread_count; i++)
        close_thread(&breakpoints->threads[i]);
    if (breakpoints->tasks)
        closedir(breakpoints->tasks);
    free(breakpoints->threads);
    free(breakpoints->hits);
    free(breakpoints->polled);
    free(breakpoints);
}

// Says whether the thread is new.
static bool list_thread(struct ps_breakpoints *breakpoints, uint32_t tid)
{
    const size_t at = PS_RANK(breakpoints->threads, breakpoints->thread_count, tid, tid);
    if (at > 0 && breakpoints->threads[at - 1].tid == tid) {
        breakpoints->threads[at - 1].is_listed = true;
        return false;
    }
    breakpoints->threads = ps_grow(breakpoints->threads, &breakpoints->thread_capacity,
                                   breakpoints->thread_count + 1, sizeof *breakpoints->threads);
    struct thread *thread = &breakpoints->threads[at];
    memmove(thread + 1, thread, (breakpoints->thread_count++ - at) * sizeof *thread);
    *thread = (struct thread){.tid = tid, .is_listed = true, .timer = -1, .events = {-1, -1, -1, -1}};
    thread->has_ended = !open_births(thread) && errno == ESRCH;
    return true;
}

// News that nobody waits for would still cost a program an interrupt for each thread that it starts.
static void mute_births(struct ps_breakpoints *breakpoints, bool is_muted)
{
    for (size_t i = 0; is_muted != breakpoints->is_muted && i < breakpoints->thread_count; i++)
        if (breakpoints->threads[i].births >= 0)
            ioctl(breakpoints->threads[i].births, is_muted ? PERF_EVENT_IOC_DISABLE : PERF_EVENT_IOC_ENABLE,
                  0);
    breakpoints->is_muted = is_muted;
}

// A thread gets its name only after it has started.
static bool is_graphics_thread(uint32_t tid)
{
    struct ps_buffer scratch = {0};
    const struct ps_text name = ps_proc_read((pid_t)tid, "comm", &scratch);
    const bool is_graphics =
        ps_text_starts(name, "wined3d_cs") || ps_text_starts(name, "dxvk-") || ps_text_starts(name, "vkd3d");
    ps_buffer_free(&scratch);
    return is_graphics;
}

void ps_breakpoints_list_threads(struct ps_breakpoints *breakpoints)
{
    mute_births(breakpoints, false);
    // A new thread may start another before it is watched, so the list is read again.
    enum { MOST_ROUNDS = 3 };
    bool saw_new = breakpoints->tasks != NULL;
    for (int round = 0; saw_new && round < MOST_ROUNDS; round++) {
        saw_new = false;
        rewinddir(breakpoints->tasks);
        for (pid_t tid; (tid = ps_proc_next_id(breakpoints->tasks));)
            saw_new |= list_thread(breakpoints, (uint32_t)tid);
    }
    size_t kept = 0;
    for (size_t i = 0; i < breakpoints->thread_count; i++) {
        struct thread thread = breakpoints->threads[i];
        // The listing can skip a thread while another exits, and keeps a main thread that has ended.
        thread.has_ended |= !thread.is_listed && thread.births < 0;
        if (thread.has_ended) {
            read_thread(breakpoints, &thread);
            close_thread(&thread);
        } else if (!thread.may_trap) {
            thread.may_trap = !breakpoints->only_graphics_threads || is_graphics_thread(thread.tid);
        }
        const bool is_kept = thread.is_listed || !thread.has_ended;
        thread.is_listed = false;
        if (is_kept)
            breakpoints->threads[kept++] = thread;
    }
    breakpoints->thread_count = kept;
}

int ps_breakpoints_set(struct ps_breakpoints *breakpoints, const uint64_t addresses[PS_BREAKPOINTS])
{
    int cause = 0;
    for (size_t i = 0; i < breakpoints->thread_count; i++) {
        struct thread *thread = &breakpoints->threads[i];
        const size_t pages = (pid_t)thread->tid == breakpoints->pid ? MAIN_RING_PAGES : OTHER_RING_PAGES;
        if (thread->has_ended || !thread->may_trap)
            continue;
        if (!addresses[0])
            close_breakpoints(thread);
        if (!set_breakpoint(thread, 0, addresses[0], pages) && errno != ESRCH)
            cause = errno;
        for (size_t slot = 1; slot < PS_BREAKPOINTS && thread->hit_ring.control; slot++)
            set_breakpoint(thread, slot, addresses[slot], pages);
    }
    return cause;
}

bool ps_breakpoints_wait(struct ps_breakpoints *breakpoints, int wake, int ms, bool heeds_changes)
{
    const size_t count = breakpoints->thread_count;
    struct pollfd *polled = breakpoints->polled =
        ps_grow(breakpoints->polled, &breakpoints->polled_capacity, 2 * count + 1, sizeof *polled);
    mute_births(breakpoints, !heeds_changes);
    for (size_t i = 0; i < count; i++) {
        const struct thread *thread = &breakpoints->threads[i];
        polled[2 * i] = (struct pollfd){thread->has_ended ? -1 : thread->events[0], POLLIN, 0};
        polled[2 * i + 1] =
            (struct pollfd){heeds_changes && !thread->has_ended ? thread->births : -1, POLLIN, 0};
    }
    polled[2 * count] = (struct pollfd){wake, POLLIN, 0};
    poll(polled, 2 * count + 1, ms);
    if (polled[2 * count].revents)
        eventfd_read(wake, &(eventfd_t){0});
    bool has_changed = false;
    for (size_t i = 0; i < count; i++) {
        struct thread *thread = &breakpoints->threads[i];
        const bool has_ended = (polled[2 * i].revents | polled[2 * i + 1].revents) & POLLHUP;
        thread->has_ended |= has_ended;
        has_changed |= has_ended;
        has_changed |= read_births(thread);
    }
    return has_changed;
}

static int compare_hits(const void *left, const void *right)
{
    const struct ps_hit *a = left, *b = right;
    return PS_COMPARE(a->ns, b->ns);
}

const struct ps_hit *ps_breakpoints_read(struct ps_breakpoints *breakpoints, size_t *count)
{
    for (size_t i = 0; i < breakpoints->thread_count; i++)
        read_thread(breakpoints, &breakpoints->threads[i]);
    ps_sort(breakpoints->hits, breakpoints->hit_count, sizeof *breakpoints->hits, compare_hits);
    *count = breakpoints->hit_count;
    breakpoints->hit_count = 0;
    return breakpoints->hits;
}
