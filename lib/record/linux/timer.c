// Following a thread through the samples and the context switches of a perf event.
//
// The switches say how long the thread has run since its last sample, and whether it is queued. Suppose that
// the period is 2 ms, and the records are: sample at 10 ms, preempted at 11, back at 19. At a tick at 15 ms
// the sample is 1 ms old in the thread's own time, so it is fresh, and the thread is queued. If no other has
// come by 22 ms, the thread has run for 4 ms, so the one that was due fell in the kernel.
#include "timer.h"

#include "../system.h"
#include "perf_sample.h"
#include "schedule.h"

#include "profstream/base/alloc.h"

#include <sys/ioctl.h>
#include <unistd.h>

enum { RING_BYTES = 256 << 10 };

// The most that a thread spends in the kernel on either side of a context switch.
enum { SWITCH_US = 50 };

struct ps_timer {
    int fd;
    struct ps_ring ring;
    uint64_t period_us;

    bool has_sample, is_on_cpu, is_unsteady;
    bool was_due_in_switch; // so the next sample may be missing through no system call
    uint64_t changed_us;    // the time of the last record
    uint64_t ran_us;        // from the sample to then
    struct ps_perf_sample sample;
};

struct ps_timer *ps_timer_open(pid_t tid, uint64_t period_us)
{
    struct perf_event_attr attributes = ps_perf_sample_event(period_us, PS_TIMER_STACK_BYTES);
    attributes.context_switch = attributes.sample_id_all = 1;
    // Nobody waits for the ring, and each wake-up costs the thread an interrupt.
    attributes.watermark = 1;
    attributes.wakeup_watermark = RING_BYTES;
    const int fd = ps_perf_open(&attributes, tid);
    if (fd < 0)
        return NULL;
    struct ps_ring ring;
    if (!ps_ring_map(&ring, fd, RING_BYTES / PS_RING_PAGE_BYTES)) {
        close(fd);
        return NULL;
    }
    struct ps_timer *timer = ps_alloc(1, sizeof *timer);
    *timer = (struct ps_timer){.fd = fd, .ring = ring, .period_us = period_us};
    return timer;
}

void ps_timer_close(struct ps_timer *timer)
{
    if (!timer)
        return;
    ps_ring_unmap(&timer->ring);
    close(timer->fd);
    ps_buffer_free(&timer->sample.stack);
    free(timer);
}

void ps_timer_start(struct ps_timer *timer)
{
    ps_ring_release(&timer->ring, ps_ring_head(&timer->ring));
    timer->has_sample = timer->is_on_cpu = timer->is_unsteady = false;
    ioctl(timer->fd, PERF_EVENT_IOC_ENABLE, 0);
}

void ps_timer_stop(struct ps_timer *timer)
{
    ioctl(timer->fd, PERF_EVENT_IOC_DISABLE, 0);
}

// Gives up the sample if the thread, at `now_us`, has run for so long since then that another is overdue.
static void check_age(struct ps_timer *timer, uint64_t now_us)
{
    const uint64_t running_us = timer->is_on_cpu ? now_us - PS_MIN(now_us, timer->changed_us) : 0;
    if (!timer->has_sample || timer->ran_us + running_us <= timer->period_us + timer->period_us / 2)
        return;
    timer->has_sample = false;
    timer->is_unsteady |= !timer->was_due_in_switch;
}

static void take_sample(struct ps_timer *timer, uint64_t record)
{
    if (!ps_perf_sample_read(&timer->sample, &timer->ring, record, PS_TIMER_STACK_BYTES)) {
        timer->is_unsteady = true;
        return;
    }
    const uint64_t time_us = timer->sample.time_us;
    check_age(timer, time_us);
    timer->has_sample = timer->is_on_cpu = true;
    timer->changed_us = time_us;
    timer->ran_us = 0;
    timer->was_due_in_switch = false;
}

static void take_switch(struct ps_timer *timer, uint64_t record, uint16_t kind, bool has_stopped)
{
    const uint64_t time_us = ps_ring_word(&timer->ring, record + sizeof(struct perf_event_header)) / 1000;
    if (timer->is_on_cpu)
        timer->ran_us += time_us - timer->changed_us;
    timer->changed_us = time_us;
    timer->was_due_in_switch |=
        timer->ran_us + SWITCH_US > timer->period_us && timer->ran_us < timer->period_us + SWITCH_US;
    timer->is_on_cpu = !(kind & PERF_RECORD_MISC_SWITCH_OUT);
    if (timer->is_on_cpu || (kind & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT))
        return;
    timer->has_sample = false;
    timer->is_unsteady |= !has_stopped;
}

enum ps_timer_verdict ps_timer_read(struct ps_timer *timer, bool has_stopped, struct ps_timer_sample *sample)
{
    const uint64_t now_us = ps_clock_us(), head = ps_ring_head(&timer->ring);
    struct perf_event_header header;
    for (uint64_t at = ps_ring_tail(&timer->ring); at < head && !timer->is_unsteady; at += header.size) {
        ps_ring_copy(&timer->ring, at, &header, sizeof header);
        if (header.type == PERF_RECORD_SAMPLE)
            take_sample(timer, at);
        else if (header.type == PERF_RECORD_SWITCH)
            take_switch(timer, at, header.misc, has_stopped);
        else
            timer->is_unsteady = true; // records were lost, or the kernel is throttling them
    }
    ps_ring_release(&timer->ring, head);
    check_age(timer, now_us);
    if (timer->is_unsteady)
        return PS_TIMER_UNSTEADY;
    if (!timer->has_sample)
        return PS_TIMER_NOT_YET;
    *sample = (struct ps_timer_sample){.position = timer->sample.position,
                                       .stack = ps_buffer_text(&timer->sample.stack)};
    if (!timer->is_on_cpu)
        sample->queued = ps_schedule_queued_since(timer->changed_us);
    return PS_TIMER_FRESH;
}
