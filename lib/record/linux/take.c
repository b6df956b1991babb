// Taking each thread's sample for a tick, in the cheapest way that shows where it truly is.
//
// A blocked thread is read where it lies, through /proc. Any other is asked to stop, with ptrace. It can stop
// only on a processor, so on a busy machine the answer may come many ticks later. The ticks go on meanwhile:
// the thread cannot run any of its own code before it stops, so the one answer is true for all of them.
// Some threads are asked for a snapshot instead, which comes in the same way: see spare.c.
//
// A thread that has computed steadily for a while is no longer stopped, but sampled by the kernel's timer.
// Its latest sample is up to one period old, and none is taken in the kernel. For a thread that works in
// bursts that would hide the end of each burst, and for any thread it would hide system calls. So a thread
// goes back to being stopped as soon as it blocks or the timer misses it.
#include "live_thread.h"

#include "../system.h"

#include "profstream/base/alloc.h"

#include <errno.h>

enum {
    STOP_PATIENCE_US = 200, // enough for a thread that has a processor
    CORE_CHECK_US = 200,
    STEADY_TICKS = 32,
    MOST_TIMERS = 16,              // each locks memory, of which a user may have a few megabytes
    LONGEST_TIMER_PERIOD_US = 4000 // at lower rates stops cost little, and a period-old sample says less
};

// Steady threads

static void start_timer(struct ps_threads *threads, struct ps_live_thread *thread)
{
    if (thread->lacks_timer || threads->period_us == 0 || threads->period_us > LONGEST_TIMER_PERIOD_US)
        return;
    if (!thread->timer && threads->timer_count < MOST_TIMERS) {
        thread->timer = ps_timer_open((pid_t)thread->tid, threads->period_us);
        thread->lacks_timer = !thread->timer;
        threads->timer_count += thread->timer != NULL;
    }
    thread->is_timed = thread->timer != NULL;
    if (thread->is_timed)
        ps_timer_start(thread->timer);
}

static bool take_timed(struct ps_threads *threads, struct ps_live_thread *thread)
{
    if (!thread->is_timed && thread->steady_ticks >= STEADY_TICKS)
        start_timer(threads, thread);
    if (!thread->is_timed)
        return false;
    struct ps_timer_sample sample;
    const enum ps_timer_verdict verdict =
        ps_timer_read(thread->timer, thread->was_stopped || thread->request == PS_REQUEST_STOP, &sample);
    thread->was_stopped = false;
    if (verdict == PS_TIMER_NOT_YET || (verdict == PS_TIMER_FRESH && thread->request))
        return false;
    if (verdict == PS_TIMER_FRESH &&
        ps_thread_copy_adopt(&thread->now, threads, &thread->windows, sample.position, sample.stack)) {
        thread->now.state.queued = sample.queued;
        return true;
    }
    thread->now.state.is_sampled = false;
    ps_timer_stop(thread->timer);
    thread->is_timed = false;
    thread->steady_ticks = 0;
    return false;
}

static void count_steady(struct ps_live_thread *thread, const struct ps_thread_copy *copy, bool is_in_call)
{
    const bool is_steady =
        !is_in_call && copy->is_simple && !copy->state.is_cut && copy->stack.length <= PS_TIMER_STACK_BYTES;
    thread->steady_ticks = is_steady ? PS_MIN(thread->steady_ticks + 1, STEADY_TICKS) : 0;
}

// Requests

// Attaching fails alike for a thread that is exiting, one that has a tracer, and one that we may not
// trace.
static void take_refusal(struct ps_threads *threads, struct ps_live_thread *thread)
{
    const struct ps_text status = ps_proc_read((pid_t)thread->tid, "status", &threads->scratch);
    thread->is_refused = ps_proc_number(status, "VmSize:") > 0;
    threads->refusals +=
        thread->is_refused &&
        !ps_proc_is_brief_tracer((pid_t)ps_proc_number(status, "TracerPid:"), &threads->scratch);
}

// A request would cut a core dump short. Ask this once the thread is traced, since it cannot then begin a
// dump unseen. One answer serves the threads that follow at once.
static bool is_dumping_core(struct ps_threads *threads, const struct ps_live_thread *thread)
{
    const uint64_t now_us = ps_clock_us();
    if (now_us - threads->no_core_us < CORE_CHECK_US)
        return false;
    // The file that we keep open is the cheaper, but says nothing once the main thread has left.
    const struct ps_text status = ps_proc_reread(threads->status, &threads->scratch);
    if (!ps_text_find(status, "CoreDumping:\t0") &&
        ps_proc_is_dumping_core((pid_t)thread->tid, &threads->scratch))
        return true;
    threads->no_core_us = now_us;
    return false;
}

static void request_stop(struct ps_threads *threads, struct ps_live_thread *thread)
{
    // It may have blocked since we looked, and is better left alone then.
    if (ps_live_thread_take_blocked(threads, thread))
        return;
    threads->children->is_attaching = true;
    thread->is_listed = ps_hold_attach((pid_t)thread->tid);
    threads->children->is_attaching = false;
    if (!thread->is_listed || is_dumping_core(threads, thread))
        return;
    thread->asked_us = ps_clock_us();
    if (!ps_hold_request((pid_t)thread->tid)) {
        take_refusal(threads, thread);
        return;
    }
    ps_live_thread_set_request(threads, thread, PS_REQUEST_STOP);
    threads->has_held = true;
}

static void request_sample(struct ps_threads *threads, struct ps_live_thread *thread)
{
    if (thread->request == PS_REQUEST_SNAPSHOT)
        thread->asked_us = ps_clock_us();
    if (thread->request)
        return;
    if (thread->age > 0)
        thread->asked_schedule = ps_schedule_read(thread->schedstat, &threads->line);
    if (!ps_live_thread_spare(threads, thread))
        request_stop(threads, thread);
}

// Answers

static void take_snapshots(struct ps_threads *threads, bool is_in_tick)
{
    for (size_t i = 0; i < threads->count; i++) {
        struct ps_live_thread *thread = &threads->items[i];
        if (thread->request != PS_REQUEST_SNAPSHOT)
            continue;
        struct ps_thread_copy *copy = is_in_tick ? &thread->now : &thread->late;
        const struct ps_perf_sample *sample = ps_live_thread_take_snapshot(threads, thread, copy);
        if (!sample)
            continue;
        count_steady(thread, copy, sample->is_in_kernel);
        // A stop this soon is as true, and has the whole stack.
        if (thread->is_too_deep) {
            copy->state.is_sampled = false;
            request_stop(threads, thread);
        }
        thread->is_answered |= is_in_tick && copy->state.is_sampled;
    }
}

static void take_stopped(struct ps_threads *threads, struct ps_live_thread *thread,
                         const struct ps_event *stop, struct ps_thread_copy *copy)
{
    struct ps_registers registers;
    if (!ps_hold_inspect(stop, &registers))
        return;
    if (threads->wine.bits && !thread->windows.teb)
        ps_live_thread_probe(threads, thread, &registers);
    ps_thread_copy_read(copy, threads, &thread->windows,
                        (struct ps_thread_position){
                            .ip = registers.ip,
                            .sp = registers.sp,
                            .fp = registers.fp,
                            .thread_pointer = registers.bits == 64 ? registers.fs_base : registers.gs_base});
    copy->state.is_waiting = registers.is_waiting;
    // One that we took out of a blocking call was queued only because we woke it.
    if (!registers.is_waiting)
        copy->state.queued = ps_schedule_queued_between(
            thread->asked_schedule, ps_schedule_read(thread->schedstat, &threads->line), stop->since_us);
    if (registers.is_fragile)
        ps_live_thread_set_fragile(threads, thread);
    thread->is_too_deep = copy->state.stack.interrupted_sp || copy->stack.length > PS_SNAPSHOT_STACK_BYTES;
    count_steady(thread, copy, registers.is_in_call);
}

static void take_event(struct ps_threads *threads, const struct ps_event *event, bool is_in_tick)
{
    if (!event->tid) {
        take_snapshots(threads, is_in_tick);
        return;
    }
    struct ps_live_thread *thread = ps_threads_find(threads, event->tid);
    if (!thread || thread->request != PS_REQUEST_STOP) {
        if (event->is_stop) {
            ps_hold_inspect(event, &(struct ps_registers){0});
            ps_hold_release(event);
        }
        return;
    }
    ps_live_thread_set_request(threads, thread, PS_REQUEST_NONE);
    if (!event->is_stop) {
        thread->is_listed = false;
        return;
    }
    take_stopped(threads, thread, event, is_in_tick ? &thread->now : &thread->late);
    thread->is_answered |= is_in_tick;
    thread->was_stopped = true;
    // Once released, the thread may take our processor, so the clock is read first.
    thread->held_us += ps_clock_us() - PS_MAX(thread->asked_us, event->since_us);
    ps_hold_release(event);
}

void ps_threads_take_late(struct ps_threads *threads, const struct ps_event *event)
{
    take_event(threads, event, false);
}

void ps_threads_cancel_snapshots(struct ps_threads *threads)
{
    for (size_t i = 0; i < threads->count; i++)
        ps_live_thread_cancel_snapshot(threads, &threads->items[i]);
}

// A tick

// A thread that has never had a processor has no stack to show, and many that are short never get further.
static bool has_run(struct ps_threads *threads, struct ps_live_thread *thread)
{
    if (thread->has_run)
        return true;
    // This reading also serves a request in the same tick.
    thread->asked_schedule = ps_schedule_read(thread->schedstat, &threads->line);
    if (threads->children->counts_turns && thread->schedstat >= 0 && thread->asked_schedule.turns == 0)
        return false;
    thread->syscall = ps_live_thread_open(threads, thread, "syscall");
    thread->has_run = thread->syscall >= 0 || (errno != ENOENT && errno != ESRCH);
    return thread->has_run;
}

void ps_threads_take(struct ps_threads *threads)
{
    take_snapshots(threads, false);
    ps_threads_list(threads);
    threads->no_core_us = 0;
    // Stops come last, so that no thread is held while the others are read.
    for (size_t i = 0; i < threads->count; i++) {
        struct ps_live_thread *thread = &threads->items[i];
        thread->now.state.is_sampled = false;
        thread->is_answered = thread->is_refused = false;
        thread->needs_request = thread->is_listed && has_run(threads, thread) &&
                                !take_timed(threads, thread) && !ps_live_thread_take_blocked(threads, thread);
    }
    for (size_t i = 0; i < threads->count; i++)
        if (threads->items[i].needs_request)
            request_sample(threads, &threads->items[i]);
    // Each is dealt with as it stops, so that none waits on another.
    const uint64_t until_us = ps_clock_us() + STOP_PATIENCE_US;
    struct ps_event event;
    while (threads->asked_count > 0 && ps_children_next(threads->children, until_us, false, &event))
        take_event(threads, &event, true);
}
