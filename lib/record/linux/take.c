// Taking each thread's sample for a tick, in the cheapest way that shows where it truly is.
//
// A blocked thread is read where it lies, through /proc. Any other is asked to stop, with ptrace. It can stop
// only on a processor, so on a busy machine the answer may come many ticks later. The ticks go on meanwhile:
// the thread cannot run any of its own code before it stops, so the one answer is true for all of them.
//
// A thread that has computed steadily for a while is no longer stopped, but sampled by the kernel's timer.
// Its latest sample is up to one period old, and none is taken in the kernel. For a thread that works in
// bursts that would hide the end of each burst, and for any thread it would hide system calls. So a thread
// goes back to being stopped as soon as it blocks or the timer misses it.
#include "live_thread.h"

#include "../system.h"
#include "locks.h"

#include "profstream/base/alloc.h"

#include <errno.h>

enum {
    STOP_PATIENCE_US = 200, // enough for a thread that has a processor
    MOST_PROBES = 4,        // stops of a blocked thread in search of its TEB
    CORE_CHECK_US = 200,
    STEADY_TICKS = 32,
    MOST_TIMERS = 16,              // each locks memory, of which a user may have a few megabytes
    LONGEST_TIMER_PERIOD_US = 4000 // at lower rates stops cost little, and a period-old sample says less
};

static void set_asked(struct ps_threads *threads, struct ps_live_thread *thread, bool is_asked)
{
    threads->asked_count = threads->asked_count - thread->is_asked + is_asked;
    thread->is_asked = is_asked;
}

// Blocked threads

// A blocked thread's line ends with its stack pointer and its IP. Any other reads `running`.
static bool parse_blocked(struct ps_text line, struct ps_thread_position *position)
{
    struct ps_text sp = {0}, ip = {0};
    line.length -= ps_text_ends(line, "\n");
    for (struct ps_text word; (word = ps_text_word(&line)).length > 0; ip = word)
        sp = ip;
    return ps_text_address(sp, &position->sp) && ps_text_address(ip, &position->ip);
}

// Only the registers lead to a thread's TEB, so under Wine even a blocked thread must stop once.
static bool wants_probe(const struct ps_threads *threads, const struct ps_live_thread *thread,
                        struct ps_text line, uint64_t sp)
{
    if (!threads->wine.bits || thread->windows.teb || thread->probed_sp == sp)
        return false;
    uint64_t call = 0;
    ps_text_decimal(ps_text_word(&line), &call);
    return thread->tid == (uint32_t)threads->pid ||
           (thread->probes < MOST_PROBES && !ps_hold_resets_timeout(call, threads->wine.bits));
}

static void probe(const struct ps_threads *threads, struct ps_live_thread *thread,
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
    if (before.turns == 0 || thread->is_asked)
        return false;
    const struct ps_schedule now = ps_schedule_read(thread->schedstat, &threads->scratch);
    if (now.turns != before.turns || now.ran_us != before.ran_us) {
        thread->blocked_schedule.turns = 0;
        return false;
    }
    struct ps_thread_state *state = &thread->now.state;
    state->is_sampled = true;
    state->queued = (struct ps_time_range){0, is_blocked ? 0 : UINT64_MAX};
    state->wait = find_lock(threads, thread, line);
    return true;
}

// Returns false if the thread must be stopped instead.
static bool take_blocked(struct ps_threads *threads, struct ps_live_thread *thread)
{
    struct ps_thread_position position = {0};
    const struct ps_text line = ps_proc_reread(thread->syscall, &threads->line);
    const bool is_gone = line.length == 0 && errno == ESRCH;
    if (!is_gone && !parse_blocked(line, &position))
        return line.length > 0 && take_unmoved(threads, thread, line, false);
    // A main thread that has exited stays listed, with no stack, as do the kernel's workers.
    if (position.sp == 0 || position.ip == 0) {
        thread->is_listed = false;
        set_asked(threads, thread, false);
        return true;
    }
    // One that we asked to stop may have done so just now, or be in a wait that nothing interrupts.
    if (thread->is_asked ? ps_hold_has_stopped((pid_t)thread->tid)
                         : wants_probe(threads, thread, line, position.sp))
        return false;
    if (take_unmoved(threads, thread, line, true))
        return true;
    const struct ps_schedule schedule = ps_schedule_read(thread->schedstat, &threads->scratch);
    struct ps_thread_state *state = &thread->now.state;
    ps_thread_copy_read(&thread->now, threads, &thread->windows, position);
    state->is_waiting = true;
    state->wait = find_lock(threads, thread, line);
    state->is_sampled = ps_text_equal(line, ps_proc_reread(thread->syscall, &threads->line_after));
    if (state->is_sampled && !thread->now.is_end_guessed)
        thread->blocked_schedule = schedule;
    thread->is_answered = state->is_sampled && thread->is_asked;
    thread->steady_ticks = 0;
    return state->is_sampled;
}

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
        ps_timer_read(thread->timer, thread->was_stopped || thread->is_asked, &sample);
    thread->was_stopped = false;
    if (verdict == PS_TIMER_NOT_YET || (verdict == PS_TIMER_FRESH && thread->is_asked))
        return false;
    if (verdict == PS_TIMER_FRESH &&
        ps_thread_copy_adopt(&thread->now, threads, &thread->windows, sample.position, sample.stack)) {
        thread->now.state.queued = sample.queued;
        return true;
    }
    ps_timer_stop(thread->timer);
    thread->is_timed = false;
    thread->steady_ticks = 0;
    return false;
}

// Stops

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
    if (ps_proc_is_dumping_core((pid_t)thread->tid, &threads->scratch))
        return true;
    threads->no_core_us = now_us;
    return false;
}

static void request_stop(struct ps_threads *threads, struct ps_live_thread *thread)
{
    thread->asked_schedule = ps_schedule_read(thread->schedstat, &threads->line);
    // It may have blocked since we looked, and is better left alone then.
    if (take_blocked(threads, thread))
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
    set_asked(threads, thread, true);
    threads->has_held = true;
}

static void take_stopped(struct ps_threads *threads, struct ps_live_thread *thread,
                         const struct ps_event *stop, struct ps_thread_copy *copy)
{
    struct ps_registers registers;
    if (!ps_hold_inspect(stop, &registers))
        return;
    if (threads->wine.bits && !thread->windows.teb)
        probe(threads, thread, &registers);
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
    const bool is_steady =
        !registers.is_in_call && copy->is_simple && copy->stack.length <= PS_TIMER_STACK_BYTES;
    thread->steady_ticks = is_steady ? PS_MIN(thread->steady_ticks + 1, STEADY_TICKS) : 0;
}

static void take_event(struct ps_threads *threads, const struct ps_event *event, bool is_in_tick)
{
    struct ps_live_thread *thread = ps_threads_find(threads, event->tid);
    if (!thread || !thread->is_asked) {
        if (event->is_stop) {
            ps_hold_inspect(event, &(struct ps_registers){0});
            ps_hold_release(event);
        }
        return;
    }
    set_asked(threads, thread, false);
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

// A tick

// A thread that has never had a processor has no stack to show, and many that are short never get further.
static bool has_run(struct ps_threads *threads, struct ps_live_thread *thread)
{
    if (thread->has_run)
        return true;
    if (threads->children->counts_turns && thread->schedstat >= 0 &&
        ps_schedule_read(thread->schedstat, &threads->line).turns == 0)
        return false;
    thread->syscall = ps_live_thread_open(threads, thread, "syscall");
    thread->has_run = thread->syscall >= 0 || (errno != ENOENT && errno != ESRCH);
    return thread->has_run;
}

void ps_threads_take(struct ps_threads *threads)
{
    ps_threads_list(threads);
    threads->no_core_us = 0;
    // Stops come last, so that no thread is held while the others are read.
    for (size_t i = 0; i < threads->count; i++) {
        struct ps_live_thread *thread = &threads->items[i];
        thread->now.state.is_sampled = false;
        thread->is_answered = thread->is_refused = false;
        thread->needs_stop = thread->is_listed && has_run(threads, thread) && !take_timed(threads, thread) &&
                             !take_blocked(threads, thread);
    }
    for (size_t i = 0; i < threads->count; i++)
        if (threads->items[i].needs_stop && !threads->items[i].is_asked)
            request_stop(threads, &threads->items[i]);
    // Each is dealt with as it stops, so that none waits on another.
    const uint64_t until_us = ps_clock_us() + STOP_PATIENCE_US;
    struct ps_event event;
    while (threads->asked_count > 0 && ps_children_next(threads->children, until_us, false, &event))
        take_event(threads, &event, true);
}
