// A timer on a thread's processor time, with a very short period, that turns itself off at its first sample.
//
// A queued thread gives its sample as soon as it has a processor, and has not moved meanwhile. For an
// ordinary user the kernel skips the periods that end in the kernel, so a thread that is busy there gives its
// sample once it is back. By then it may be in another function, so the sample is rewound,
// and marked as inexact.
//
// At high rates the requests cost more than the samples, since each interrupts another processor. So for a
// steady thread, which has long computed without blocking, the timer is left on with the period of the ticks.
#include "sampler.h"

#include "../process/instructions.h"
#include "../process/proc.h"
#include "rewind.h"
#include "ring.h"

#include "profstream/base/alloc.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    PERIOD_NS = 20000,
    KERNEL_PERIOD_NS =
        50000, // for a thread that is often in the kernel, where each period costs it an interrupt
    SLOW_PERIOD_NS = 200000, // once it has stayed there for a millisecond
    SLOW_AFTER_NS = 1000000,
    STEADY_REQUESTS = 16,
    LONGEST_STEADY_US = 2500, // between ticks
    LATENESS_NS = 130000, // a sample may be so late in a virtual machine; any later has waited for the kernel
    INTERRUPT_US = 5,     // what one costs a thread in a virtual machine, which is the worse case
    STACK_BYTES = 63 << 10, // a record must be under 64 KiB
    RING_PAGES = 16,
};

// Their numbers in the kernel's asm/perf_regs.h for x86. A sample has them in this order.
enum { REGISTER_BP = 6, REGISTER_SP = 7, REGISTER_IP = 8 };

// The 64-bit words of a sample's record. One more, after the stack, says how much of that was filled.
enum { HEADER, TIME, COUNT, ABI, BP, SP, IP, STACK_ROOM, STACK };

struct ps_sampler {
    int event;
    struct ps_ring ring;
    bool is_armed, skips_kernel;
    uint64_t
        delays; // a bit for each of the latest requests, from the lowest up: its sample waited for the kernel
    uint64_t last_sp;
    uint32_t steady_requests; // in a row
    uint32_t waits;           // for this request
    bool is_free_running;
    uint64_t period_ns;
    uint64_t requested_ns, counted_ns; // of the thread's time under the timer: at the request, and so far
    uint64_t cost_us;
    struct ps_buffer stack;
    struct ps_outer_stack outer;
    struct ps_early_stack early;
};

static int open_event(pid_t tid, enum ps_perf_access access)
{
    struct perf_event_attr attributes = {
        .size = sizeof attributes,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = PERIOD_NS,
        .sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_READ | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = 1 << REGISTER_BP | 1 << REGISTER_SP | 1 << REGISTER_IP,
        .sample_stack_user = STACK_BYTES,
        .disabled = 1,
        .exclude_kernel = access != PS_PERF_KERNEL,
    };
    return ps_perf_open_unheeded(&attributes, tid, -1);
}

enum ps_perf_access ps_perf_find_access(void)
{
    for (enum ps_perf_access access = PS_PERF_KERNEL; access != PS_PERF_REFUSED; access--) {
        const int event = open_event(0, access);
        ps_proc_close(event);
        if (event >= 0)
            return access;
    }
    return PS_PERF_REFUSED;
}

struct ps_sampler *ps_sampler_open(pid_t tid, enum ps_perf_access access)
{
    const int event = open_event(tid, access);
    struct ps_ring ring;
    if (event < 0 || !ps_ring_map(&ring, event, RING_PAGES)) {
        ps_proc_close(event);
        return NULL;
    }
    struct ps_sampler *sampler = ps_alloc(1, sizeof *sampler);
    *sampler = (struct ps_sampler){
        .event = event, .ring = ring, .skips_kernel = access != PS_PERF_KERNEL, .period_ns = PERIOD_NS};
    return sampler;
}

void ps_sampler_close(struct ps_sampler *sampler)
{
    if (!sampler)
        return;
    ps_ring_unmap(&sampler->ring);
    close(sampler->event);
    ps_buffer_free(&sampler->stack);
    ps_buffer_free(&sampler->early.bytes);
    ps_buffer_free(&sampler->outer.bytes);
    free(sampler);
}

static void set_period(struct ps_sampler *sampler, uint64_t period_ns)
{
    if (sampler->period_ns != period_ns)
        ioctl(sampler->event, PERF_EVENT_IOC_PERIOD, &period_ns);
    sampler->period_ns = period_ns;
}

static void count_time(struct ps_sampler *sampler, uint64_t count_ns)
{
    if (count_ns <= sampler->counted_ns)
        return;
    sampler->cost_us += (count_ns - sampler->counted_ns) * INTERRUPT_US / sampler->period_ns;
    sampler->counted_ns = count_ns;
    if (!sampler->skips_kernel)
        return;
    // A steady thread's period may end in a mere context switch, or its sample find the ring full.
    const uint64_t ran_ns = count_ns - sampler->requested_ns, period_ns = sampler->period_ns;
    sampler->delays |= ran_ns > (sampler->is_free_running ? 3 * period_ns : period_ns) + LATENESS_NS;
    if (ran_ns > period_ns + period_ns / 2)
        sampler->steady_requests = 0;
}

static void read_time(struct ps_sampler *sampler)
{
    uint64_t count_ns;
    if (read(sampler->event, &count_ns, sizeof count_ns) == sizeof count_ns)
        count_time(sampler, count_ns);
}

static uint64_t word_of(const struct ps_ring *ring, uint64_t record, size_t index)
{
    return ps_ring_word(ring, record + index * sizeof(uint64_t));
}

// Empties the ring, and returns whether it had a whole sample.
static bool take_sample(struct ps_sampler *sampler, struct ps_perf_sample *sample)
{
    const struct ps_ring *ring = &sampler->ring;
    const uint64_t head = ps_ring_head(ring);
    bool is_whole = false;
    struct perf_event_header header;
    for (uint64_t at = ps_ring_tail(ring); at < head; at += PS_MAX(header.size, sizeof header)) {
        ps_ring_copy(ring, at, &header, sizeof header);
        if (header.type != PERF_RECORD_SAMPLE)
            continue;
        sampler->is_armed = false;
        count_time(sampler, word_of(ring, at, COUNT));
        // The kernel leaves less room than was asked for if the address space ends sooner.
        const uint64_t room = header.size > STACK * sizeof(uint64_t) ? word_of(ring, at, STACK_ROOM) : 0;
        const size_t last_word = STACK + (size_t)room / sizeof(uint64_t);
        is_whole = room > 0 && header.size == (last_word + 1) * sizeof(uint64_t);
        if (!is_whole || !sample)
            continue;
        const size_t length = (size_t)PS_MIN(word_of(ring, at, last_word), room);
        char *bytes = ps_buffer_reserve(&sampler->stack, length);
        ps_ring_copy(ring, at + STACK * sizeof(uint64_t), bytes, length);
        *sample =
            (struct ps_perf_sample){word_of(ring, at, TIME) / 1000,
                                    {word_of(ring, at, IP), word_of(ring, at, SP), word_of(ring, at, BP)},
                                    {bytes, length}};
    }
    ps_ring_release(ring, head);
    return is_whole;
}

void ps_sampler_pace(struct ps_sampler *sampler, uint64_t tick_us)
{
    // A request that was given up may have been answered since.
    take_sample(sampler, NULL);
    const bool is_steady =
        tick_us && tick_us <= LONGEST_STEADY_US && !(sampler->delays & 1) && !sampler->is_armed;
    sampler->steady_requests = is_steady ? PS_MIN(sampler->steady_requests + 1, STEADY_REQUESTS) : 0;
    if (sampler->is_free_running == (sampler->steady_requests == STEADY_REQUESTS))
        return;
    sampler->is_free_running = !sampler->is_free_running;
    if (sampler->is_free_running)
        set_period(sampler, tick_us * 1000);
    ioctl(sampler->event, sampler->is_free_running ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
    take_sample(sampler, NULL);
    read_time(sampler);
}

void ps_sampler_request(struct ps_sampler *sampler, struct ps_process *process, uint64_t teb,
                        uint64_t last_sp)
{
    if (!sampler->is_free_running) {
        set_period(sampler, __builtin_popcount((uint8_t)sampler->delays) > 1 ? KERNEL_PERIOD_NS : PERIOD_NS);
        sampler->is_armed = sampler->is_armed || ioctl(sampler->event, PERF_EVENT_IOC_REFRESH, 1) == 0;
        sampler->cost_us += 2 * INTERRUPT_US; // to start the timer, and to stop it
    }
    sampler->requested_ns = sampler->counted_ns;
    sampler->delays <<= 1;
    sampler->waits = 0;
    sampler->last_sp = last_sp;
    ps_outer_stack_read(&sampler->outer, process, teb);
    ps_early_stack_read(&sampler->early, process, sampler->delays ? last_sp : 0);
}

bool ps_sampler_read(struct ps_sampler *sampler, struct ps_perf_sample *sample)
{
    return take_sample(sampler, sample);
}

void ps_sampler_wait(struct ps_sampler *sampler, const struct ps_process *process)
{
    // A steady thread may need two ticks for one period. After that it must be in the kernel.
    if (sampler->is_free_running && ++sampler->waits < 3)
        return;
    const uint64_t before_ns = sampler->counted_ns;
    read_time(sampler);
    // The kernel turns the timer off just after it has written a sample, which may undo our next request.
    if (sampler->counted_ns == before_ns)
        ioctl(sampler->event, PERF_EVENT_IOC_ENABLE, 0);
    if (sampler->counted_ns - sampler->requested_ns > SLOW_AFTER_NS)
        set_period(sampler, SLOW_PERIOD_NS);
    if (sampler->early.bytes.length == 0 && (sampler->delays & 1))
        ps_early_stack_read(&sampler->early, process, sampler->last_sp);
}

void ps_sampler_copy(struct ps_sampler *sampler, const struct ps_perf_sample *sample,
                     struct ps_process *process, uint64_t teb, struct ps_thread_copy *copy)
{
    struct ps_position position = sample->position;
    struct ps_text stack = sample->stack;
    const bool has_moved =
        (sampler->delays & 1) && !ps_follows_system_call(process->space.memory, position.ip);
    if (has_moved)
        ps_rewind(&sampler->early, process, &position, &stack);
    ps_thread_copy_adopt(copy, process, teb, position, stack, &sampler->outer);
    copy->taken_us = sample->time_us;
    // The rest of such a stack is read at the request, so the sample must follow at once.
    if (sampler->outer.wanted_end || copy->state.stack.sp != position.sp)
        sampler->steady_requests = 0;
    // Under Wine, a thread that is still in the same call of the Unix side has not moved on its Windows side.
    copy->is_inexact |= has_moved && copy->state.stack.sp == position.sp;
}

bool ps_sampler_cancel(struct ps_sampler *sampler)
{
    read_time(sampler);
    return !(sampler->delays & 1);
}

uint64_t ps_sampler_take_cost_us(struct ps_sampler *sampler)
{
    const uint64_t cost_us = sampler->cost_us;
    sampler->cost_us = 0;
    return cost_us;
}
