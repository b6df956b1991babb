// Reading a blocked thread where it lies, through /proc, so that its call is left alone.
#include "live_thread.h"

#include "locks.h"

#include <errno.h>

enum { MOST_PROBES = 4 }; // stops of a blocked thread in search of its TEB

// A blocked thread's line ends with its stack pointer and its IP. Any other reads `running`.
static bool parse_blocked(struct ps_text line, struct ps_thread_position *position)
{
    struct ps_text sp = {0}, ip = {0};
    line.length -= ps_text_ends(line, "\n");
    for (struct ps_text word; (word = ps_text_word(&line)).length > 0; ip = word)
        sp = ip;
    return ps_text_address(sp, &position->sp) && ps_text_address(ip, &position->ip);
}

static bool is_fragile_call(const struct ps_threads *threads, const struct ps_live_thread *thread,
                            struct ps_text line)
{
    // The number is -1 if the thread is blocked in no call.
    uint64_t call, fd;
    if (!ps_text_decimal(ps_text_word(&line), &call) || !ps_text_address(ps_text_word(&line), &fd))
        return false;
    const uint32_t bits = threads->wine.bits ? threads->wine.bits : threads->bits;
    // A socket's timeout cannot be seen from outside, so any socket is taken to have one.
    return ps_hold_is_fragile(call, bits) ||
           (ps_hold_is_fragile_on_socket(call, bits) && ps_proc_is_socket((pid_t)thread->tid, (uint32_t)fd));
}

// Only the registers lead to a thread's TEB, so under Wine even a blocked thread must stop once.
static bool wants_probe(const struct ps_threads *threads, const struct ps_live_thread *thread,
                        struct ps_text line, uint64_t sp)
{
    if (!threads->wine.bits || thread->windows.teb || thread->probed_sp == sp)
        return false;
    return thread->tid == (uint32_t)threads->pid ||
           (thread->probes < MOST_PROBES && !is_fragile_call(threads, thread, line));
}

void ps_live_thread_probe(const struct ps_threads *threads, struct ps_live_thread *thread,
                          const struct ps_registers *registers)
{
    ps_wine_identify(&threads->wine, threads->space, registers, thread->tid == (uint32_t)threads->pid,
                     &thread->windows);
    // A stack that is newer than our mappings proves nothing.
    if (ps_space_at(threads->space, registers->sp)) {
        thread->probes += registers->is_waiting;
        thread->probed_sp = registers->sp;
    }
}

static uint32_t inner_tid(struct ps_threads *threads, struct ps_live_thread *thread)
{
    if (thread->inner_tid)
        return thread->inner_tid;
    uint64_t id = thread->tid;
    struct ps_text status = ps_proc_read((pid_t)thread->tid, "status", &threads->scratch);
    for (struct ps_text line; ps_text_split(&status, '\n', &line);)
        if (ps_text_skip(&line, "NSpid:"))
            while (ps_text_decimal(ps_text_word(&line), &id))
                continue;
    thread->inner_tid = (uint32_t)id;
    return thread->inner_tid;
}

static struct ps_lock_wait find_lock(struct ps_threads *threads, const struct ps_live_thread *thread,
                                     struct ps_text line)
{
    const struct ps_thread_copy *copy = &thread->now;
    struct ps_lock_wait wait =
        ps_mutex_wait(threads->space, threads->wine.bits ? threads->wine.bits : threads->bits, line);
    const bool is_mutex = wait.lock != 0;
    if (!is_mutex && copy->is_windows)
        wait = ps_critical_section_wait(threads->space, threads->wine.program_bits, thread->windows.tid,
                                        copy->state.ip, ps_buffer_text(&copy->stack));
    for (size_t i = 0; wait.lock && i < threads->count; i++) {
        struct ps_live_thread *owner = &threads->items[i];
        if (wait.owner == (is_mutex ? inner_tid(threads, owner) : owner->windows.tid))
            return (struct ps_lock_wait){wait.lock, ps_threads_stream_tid(threads, (pid_t)owner->tid)};
    }
    return (struct ps_lock_wait){0};
}

// Most threads sleep through most ticks. If one has not run since it was last read as blocked, that copy
// still holds, even if the thread has been woken and now waits for a processor.
static bool take_unmoved(struct ps_threads *threads, struct ps_live_thread *thread, struct ps_text line,
                         bool is_blocked)
{
    const struct ps_schedule before = thread->blocked_schedule;
    if (before.turns == 0 || thread->request)
        return false;
    const struct ps_schedule now = ps_schedule_read(thread->schedstat, &threads->scratch);
    if (now.turns != before.turns || now.ran_us != before.ran_us) {
        thread->blocked_schedule.turns = 0;
        return false;
    }
    struct ps_thread_state *state = &thread->now.state;
    state->is_sampled = true;
    state->has_run = false;
    state->queued = (struct ps_time_range){0, is_blocked ? 0 : UINT64_MAX};
    state->wait = find_lock(threads, thread, line);
    return true;
}

bool ps_live_thread_take_blocked(struct ps_threads *threads, struct ps_live_thread *thread)
{
    struct ps_thread_position position = {0};
    const struct ps_text line = ps_proc_reread(thread->syscall, &threads->line);
    const bool is_gone = line.length == 0 && errno == ESRCH;
    if (!is_gone && !parse_blocked(line, &position))
        return line.length > 0 && take_unmoved(threads, thread, line, false);
    // A main thread that has exited stays listed, with no stack, as do the kernel's workers.
    if (position.sp == 0 || position.ip == 0) {
        thread->is_listed = false;
        ps_live_thread_cancel_snapshot(threads, thread);
        ps_live_thread_set_request(threads, thread, PS_REQUEST_NONE);
        return true;
    }
    // One that we asked to stop may have done so just now, or be in a wait that nothing interrupts.
    if (thread->request == PS_REQUEST_STOP ? ps_hold_has_stopped((pid_t)thread->tid)
                                           : wants_probe(threads, thread, line, position.sp))
        return false;
    if (take_unmoved(threads, thread, line, true))
        return true;
    if (!thread->is_fragile && is_fragile_call(threads, thread, line))
        ps_live_thread_set_fragile(threads, thread);
    const struct ps_schedule schedule = ps_schedule_read(thread->schedstat, &threads->scratch);
    struct ps_thread_state *state = &thread->now.state;
    ps_thread_copy_read(&thread->now, threads, &thread->windows, position);
    state->is_waiting = true;
    state->has_run = thread->age > 0 && schedule.turns > 0 && !thread->now.is_end_guessed;
    state->wait = find_lock(threads, thread, line);
    state->is_sampled = ps_text_equal(line, ps_proc_reread(thread->syscall, &threads->line_after));
    if (state->is_sampled && !thread->now.is_end_guessed)
        thread->blocked_schedule = schedule;
    thread->is_answered = state->is_sampled && thread->request;
    if (state->is_sampled && thread->request == PS_REQUEST_SNAPSHOT) {
        // It blocked as soon as it had a processor. At the earlier ticks it was still waiting for one.
        state->queued = ps_schedule_queued_until(thread->asked_schedule, schedule, thread->asked_us);
        ps_live_thread_cancel_snapshot(threads, thread);
    }
    thread->steady_ticks = 0;
    return state->is_sampled;
}
