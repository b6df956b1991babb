// Sparing a running thread its stop, by taking a snapshot of it instead.
//
// Linux discards a signal that a program ignores, such as SIGWINCH, unless the thread that it is addressed to
// has a tracer. A signal for the whole process is addressed to the main thread, and SIGCHLD to the thread
// that started the child. If we hold that thread just then, the kernel wakes another to take the signal, and
// if that one is in a call such as epoll_wait, the call fails with EINTR. We call such a waiter fragile. We
// cannot mend its call, since we do not trace it. So beside a fragile thread, those two kinds of thread are
// not traced if a snapshot can serve. Others are, since a stop is exact and needs no setting up.
#include "live_thread.h"

#include "../system.h"

static bool has_children(struct ps_threads *threads, struct ps_live_thread *thread)
{
    if (thread->has_had_children)
        return true;
    const int children = ps_live_thread_open(threads, thread, "children");
    thread->has_had_children = ps_proc_reread(children, &threads->line).length > 0;
    ps_proc_close(children);
    return thread->has_had_children;
}

static bool wants_snapshot(struct ps_threads *threads, struct ps_live_thread *thread)
{
    // Wine expects signals to break into its calls, and a snapshot may not show a thread's Windows side.
    if (threads->wine.bits || thread->lacks_snapshot || thread->is_too_deep)
        return false;
    return threads->fragile_count > (size_t)thread->is_fragile &&
           (thread->tid == (uint32_t)threads->pid || has_children(threads, thread));
}

bool ps_live_thread_spare(struct ps_threads *threads, struct ps_live_thread *thread)
{
    if (!wants_snapshot(threads, thread))
        return false;
    if (!thread->snapshot)
        thread->snapshot = ps_snapshot_open((pid_t)thread->tid);
    thread->lacks_snapshot = !thread->snapshot;
    if (thread->lacks_snapshot)
        return false;
    ps_live_thread_set_request(threads, thread, PS_REQUEST_SNAPSHOT);
    thread->asked_us = ps_clock_us();
    ps_snapshot_request(thread->snapshot);
    return true;
}

const struct ps_perf_sample *ps_live_thread_take_snapshot(struct ps_threads *threads,
                                                          struct ps_live_thread *thread,
                                                          struct ps_thread_copy *copy)
{
    const struct ps_perf_sample *sample = ps_snapshot_read(thread->snapshot);
    if (!sample)
        return NULL;
    ps_live_thread_set_request(threads, thread, PS_REQUEST_NONE);
    ps_thread_copy_adopt(copy, threads, &thread->windows, sample->position, ps_buffer_text(&sample->stack));
    thread->is_too_deep = copy->state.is_cut;
    copy->state.queued = ps_schedule_queued_until(
        thread->asked_schedule, ps_schedule_read(thread->schedstat, &threads->line), sample->time_us);
    return sample;
}

void ps_live_thread_cancel_snapshot(struct ps_threads *threads, struct ps_live_thread *thread)
{
    if (thread->request != PS_REQUEST_SNAPSHOT)
        return;
    ps_snapshot_cancel(thread->snapshot);
    ps_live_thread_set_request(threads, thread, PS_REQUEST_NONE);
}
