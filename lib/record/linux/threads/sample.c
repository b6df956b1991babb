// Getting each thread's copy for a tick, and paying only for the threads that ran.
//
// A blocked thread is read where it lies, through /proc, and that copy holds until it runs again. For any
// other we make a request: to the kernel for a sample, or where perf events are refused, to the tracer for a
// stop. The answer needs the thread to have a processor, and the ticks go on meanwhile. Since the thread has
// not moved until then, the one answer is true for all of those ticks.
#include "threads.h"

#include "../../system.h"

#include "profstream/base/alloc.h"

#include <errno.h>
#include <poll.h>

enum {
    STOP_PATIENCE_US = 300, // enough for a thread that has a processor
    DORMANT_US = 1000000, // a thread that has slept for so long is asked less often whether it has been woken
    DORMANT_TICKS = 16,
    SETTLING_MS = 50,
    EAGER_SEARCHES = 8, // for a thread's TEB, after which they grow rarer
};

static bool has_run(const struct ps_threads *threads, const struct ps_live_thread *thread)
{
    return thread->ran_us == threads->tick_us;
}

// Says whether the kernel's own records have it running or queued.
static bool is_runnable(const struct ps_live_thread *thread)
{
    return thread->last_switch.kind == PS_ACTIVITY_SCHEDULED ||
           thread->last_switch.kind == PS_ACTIVITY_PREEMPTED;
}

// Who ran

static void take_code_change(void *context, const struct ps_activity_record *record)
{
    struct ps_threads *threads = context;
    if (record->kind == PS_ACTIVITY_CODE || record->kind == PS_ACTIVITY_UNKNOWN)
        ps_staleness_add(threads->staleness, &threads->process->space, record->kind ? &record->code : NULL,
                         record->time_ns / 1000);
}

// Code may have been mapped since the records were read, and before a copy was made.
static void take_latest_code_changes(struct ps_threads *threads)
{
    if (threads->activity)
        ps_activity_read(threads->activity, PS_ACTIVITY_PEEK, take_code_change, threads);
}

static void take_record(void *context, const struct ps_activity_record *record)
{
    struct ps_threads *threads = context;
    take_code_change(threads, record);
    for (size_t i = 0; record->kind == PS_ACTIVITY_UNKNOWN && i < threads->count; i++) {
        threads->items[i].last_switch = (struct ps_activity_record){.time_ns = ps_clock_us() * 1000};
        threads->items[i].ran_us = threads->tick_us;
    }
    struct ps_live_thread *thread = ps_threads_find(threads, record->tid);
    threads->needs_listing |= !thread;
    if (!thread || record->kind == PS_ACTIVITY_CODE)
        return;
    thread->ran_us = threads->tick_us;
    thread->has_blocked |= record->kind == PS_ACTIVITY_BLOCKED;
    // A steady thread may lose its processor between a request and its sample.
    if (record->kind == PS_ACTIVITY_PREEMPTED &&
        thread->queued.end_us < thread->queued.start_us + PS_DISPLACED_US)
        thread->queued = (struct ps_time_range){record->time_ns / 1000 + PS_DISPLACED_US, UINT64_MAX};
    if (record->kind == PS_ACTIVITY_SCHEDULED)
        thread->queued.end_us = PS_MIN(thread->queued.end_us, record->time_ns / 1000);
    if (record->time_ns >= thread->last_switch.time_ns)
        thread->last_switch = *record;
}

static void read_schedule(struct ps_threads *threads, struct ps_live_thread *thread)
{
    const struct ps_schedule before = thread->schedule;
    const bool is_there = ps_schedule_read(thread->schedstat, &thread->schedule);
    if (!is_there || before.turns == 0 || before.turns != thread->schedule.turns ||
        before.ran_us != thread->schedule.ran_us)
        thread->ran_us = threads->tick_us;
}

// Copies

// Returns whether it has only now been found, so that the copy should be made again.
static bool find_teb(struct ps_threads *threads, struct ps_live_thread *thread, uint64_t sp,
                     struct ps_text stack)
{
    const struct ps_process *process = threads->process;
    if (!process->wine.bits || thread->teb)
        return false;
    const bool is_main = thread->tid == (uint32_t)process->pid;
    const uint32_t searches = thread->teb_searches++;
    if (!is_main && searches >= EAGER_SEARCHES && (searches & (searches - 1)) != 0)
        return false;
    thread->teb = ps_tebs_take(&threads->tebs, process, is_main, sp, stack);
    thread->windows_tid = ps_wine_thread_id(&process->wine, process->space.memory, thread->teb);
    return thread->teb != 0;
}

static void accept_copy(struct ps_threads *threads, struct ps_thread_copy *copy)
{
    copy->state.serial = ++threads->copies;

    ps_staleness_check(threads->staleness, threads->process, copy);
}

static enum ps_call_status copy_blocked(struct ps_threads *threads, struct ps_live_thread *thread)
{
    struct ps_process *process = threads->process;
    struct ps_thread_copy *copy = &thread->now;
    const uint32_t bits = ps_process_unix_bits(process);
    struct ps_system_call call;
    const enum ps_call_status status = ps_call_read(thread->syscall, bits, &call);
    if (status != PS_CALL_BLOCKED)
        return status;
    struct ps_system_call own = call;
    ps_gadgets_see_through(&threads->gadgets, process, &own);
    const struct ps_position position = {own.ip, own.sp, 0};
    ps_thread_copy_read(copy, process, thread->teb, position);
    if (find_teb(threads, thread, own.sp, ps_buffer_text(&copy->stack)))
        ps_thread_copy_read(copy, process, thread->teb, position);
    copy->state.is_sampled = ps_call_is_unchanged(thread->syscall, bits, &call);
    if (!copy->state.is_sampled)
        return PS_CALL_RUNNABLE;
    const bool only_we_woke_it =
        thread->fragility == PS_FRAGILE_UNTIMED && memcmp(&call, &thread->call, sizeof call) == 0;
    thread->call = call;
    copy->state.is_waiting = true;
    copy->state.has_run =
        has_run(threads, thread) && thread->age > 0 && threads->counts_turns && !only_we_woke_it;
    copy->state.wait = ps_threads_find_lock(threads, thread);
    accept_copy(threads, copy);
    return PS_CALL_BLOCKED;
}

// Samples by the kernel

static bool open_sampler(struct ps_threads *threads, struct ps_live_thread *thread)
{
    thread->sampler = ps_sampler_open((pid_t)thread->tid, threads->access);
    if (thread->sampler || errno == ESRCH)
        return thread->sampler;
    // We may have locked all the memory that we are allowed, so the idlest thread gives its share up.
    struct ps_live_thread *idlest = NULL;
    for (struct ps_live_thread *other = threads->items; other < threads->items + threads->count; other++)
        if (other->sampler && other->phase != PS_THREAD_REQUESTED &&
            (!idlest || other->ran_us < idlest->ran_us))
            idlest = other;
    if (!idlest)
        return false;
    ps_sampler_close(idlest->sampler);
    idlest->sampler = NULL;
    thread->sampler = ps_sampler_open((pid_t)thread->tid, threads->access);
    return thread->sampler;
}

static enum ps_thread_phase request_sample(struct ps_threads *threads, struct ps_live_thread *thread)
{
    if (!thread->sampler && !open_sampler(threads, thread))
        return errno == ESRCH ? PS_THREAD_GONE : PS_THREAD_REFUSED;
    ps_sampler_pace(thread->sampler, threads->activity && !thread->has_blocked ? threads->period_us : 0);
    thread->has_blocked = false;
    const struct ps_thread_copy *latest =
        thread->now.taken_us > thread->late.taken_us ? &thread->now : &thread->late;
    ps_sampler_request(thread->sampler, threads->process, thread->teb, latest->state.stack.sp);
    const struct ps_activity_record *last = &thread->last_switch;
    const bool is_queued = last->kind == PS_ACTIVITY_PREEMPTED || last->kind == PS_ACTIVITY_BLOCKED;
    thread->queued =
        (struct ps_time_range){last->time_ns / 1000 + PS_DISPLACED_US, is_queued ? UINT64_MAX : 0};
    return PS_THREAD_REQUESTED;
}

static bool collect_sample(struct ps_threads *threads, struct ps_live_thread *thread)
{
    struct ps_perf_sample sample;
    if (!ps_sampler_read(thread->sampler, &sample))
        return false;
    find_teb(threads, thread, sample.position.sp, sample.stack);
    ps_sampler_copy(thread->sampler, &sample, threads->process, thread->teb, &thread->late);
    thread->late.state.queued = thread->queued;
    thread->lost_us += ps_sampler_take_cost_us(thread->sampler);
    accept_copy(threads, &thread->late);
    thread->phase = PS_THREAD_ACTIVE;
    return true;
}

// It blocked before the kernel could sample it, so that is where it was heading at the earlier ticks.
static void answer_by_blocking(struct ps_live_thread *thread)
{
    struct ps_buffer stack = thread->late.stack;
    stack.length = 0;
    ps_buffer_add(&stack, ps_buffer_text(&thread->now.stack));
    thread->late = thread->now;
    thread->late.stack = stack;
    thread->late.state.is_waiting = false;
    thread->late.state.queued = thread->queued;
    thread->late.is_inexact |= !ps_sampler_cancel(thread->sampler);
    thread->lost_us += ps_sampler_take_cost_us(thread->sampler);
}

// Stops by the tracer

static void take_answer(struct ps_threads *threads, struct ps_stop_answer *answer, bool is_in_tick)
{
    struct ps_live_thread *thread = ps_threads_find(threads, answer->tid);
    struct ps_thread_copy *copy = is_in_tick ? &thread->now : &thread->late;
    ps_buffer_free(&copy->stack);
    *copy = answer->copy;
    threads->pending_stops--;
    threads->stops += answer->outcome == PS_STOP_COPIED;
    threads->forbidden_stops += answer->outcome == PS_STOP_FORBIDDEN;
    thread->phase = answer->outcome >= PS_STOP_TAKEN ? PS_THREAD_REFUSED : PS_THREAD_ACTIVE;
    thread->lost_us += answer->lost_us;
    if (!copy->state.is_sampled)
        return;
    copy->is_inexact |= find_teb(threads, thread, copy->state.stack.sp, ps_buffer_text(&copy->stack));
    accept_copy(threads, copy);
}

static void take_answers(struct ps_threads *threads, uint64_t until_us)
{
    struct ps_stop_answer answer;
    while (threads->pending_stops > 0 && ps_tracer_next(threads->tracer, until_us, &answer))
        take_answer(threads, &answer, until_us != 0);
}

// Wine expects signals to break into its calls.
static enum ps_fragility find_fragility(const struct ps_threads *threads, const struct ps_live_thread *thread)
{
    const struct ps_system_call *call = &thread->call;
    const bool is_read = call->kind == PS_CALL_READ || call->kind == PS_CALL_READV;
    // We may have stopped it ourselves, on its way back into the call.
    if (call->number < 0)
        return thread->fragility;
    if (threads->access != PS_PERF_REFUSED || threads->process->wine.bits ||
        call->kind < PS_CALL_EPOLL_WAIT ||
        (is_read && !ps_proc_is_socket((pid_t)thread->tid, (uint32_t)call->arguments[0])))
        return PS_STURDY;
    return ps_call_is_untimed_wait(call) ? PS_FRAGILE_UNTIMED : PS_FRAGILE;
}

// A signal for the whole process is addressed to its main thread,
// and SIGCHLD to the thread that started the child.
static bool is_addressee(struct ps_threads *threads, const struct ps_live_thread *thread)
{
    if (thread->tid == (uint32_t)threads->process->pid)
        return true;
    const int children = ps_threads_open_file(threads, thread, "children");
    const bool has_children = ps_proc_reread(children, &threads->scratch).length > 0;
    ps_proc_close(children);
    return has_children;
}

static bool wants_stop(const struct ps_live_thread *thread)
{
    return thread->phase == PS_THREAD_ACTIVE && !thread->now.state.is_sampled;
}

static bool needs_bystanders(struct ps_threads *threads)
{
    struct ps_live_thread *const first = threads->items, *const end = first + threads->count;
    size_t fragile_count = 0;
    for (const struct ps_live_thread *thread = first; thread < end; thread++)
        fragile_count += thread->fragility != PS_STURDY;
    bool is_needed = false;
    for (struct ps_live_thread *thread = first; thread < end; thread++) {
        if (wants_stop(thread))
            thread->is_addressee =
                fragile_count > (thread->fragility != PS_STURDY) && is_addressee(threads, thread);
        is_needed |= thread->is_addressee && (wants_stop(thread) || thread->phase == PS_THREAD_REQUESTED);
    }
    return is_needed;
}

static void request_stops(struct ps_threads *threads)
{
    const bool has_bystanders = needs_bystanders(threads);
    struct ps_stop_request *requests = ps_alloc(threads->count + 1, sizeof *requests);
    size_t count = 0;
    for (struct ps_live_thread *thread = threads->items; thread < threads->items + threads->count; thread++) {
        const bool wants_copy = wants_stop(thread);
        if (wants_copy && !threads->tracer)
            threads->tracer = ps_tracer_open(threads->process);
        if (wants_copy)
            thread->phase = threads->tracer ? PS_THREAD_REQUESTED : PS_THREAD_REFUSED;
        if (!threads->tracer || !(wants_copy || (has_bystanders && thread->fragility)))
            continue;
        threads->pending_stops += wants_copy;
        requests[count++] =
            (struct ps_stop_request){(pid_t)thread->tid, wants_copy,      wants_copy && thread->is_addressee,
                                     thread->fragility,  thread->syscall, thread->schedstat,
                                     thread->schedule,   thread->teb,     threads->gadgets};
    }
    if (count > 0) {
        ps_tracer_request(threads->tracer, requests, count);
        take_answers(threads, ps_clock_us() + STOP_PATIENCE_US);
    }
    free(requests);
}

// A tick

// Looks at a thread that has run, or may have. One that is left active with no copy wants a stop.
static enum ps_thread_phase examine(struct ps_threads *threads, struct ps_live_thread *thread)
{
    thread->now.state.is_sampled = false;
    const bool is_requested = thread->phase == PS_THREAD_REQUESTED;
    const enum ps_call_status status = is_runnable(thread) ? PS_CALL_RUNNABLE : copy_blocked(threads, thread);
    if (status == PS_CALL_GONE)
        return PS_THREAD_GONE;
    if (status == PS_CALL_RUNNABLE && !is_requested)
        return threads->access == PS_PERF_REFUSED ? PS_THREAD_ACTIVE : request_sample(threads, thread);
    if (status == PS_CALL_RUNNABLE) {
        if (has_run(threads, thread) || thread->last_switch.kind == PS_ACTIVITY_SCHEDULED)
            ps_sampler_wait(thread->sampler, threads->process);
        return PS_THREAD_REQUESTED;
    }
    if (is_requested)
        answer_by_blocking(thread);
    // The copy will be better once we have newer mappings, or the thread's TEB.
    if (thread->now.is_end_guessed ||
        (threads->process->wine.bits && !thread->teb && thread->teb_searches < EAGER_SEARCHES))
        return PS_THREAD_ACTIVE;
    thread->fragility = find_fragility(threads, thread);
    return PS_THREAD_ASLEEP;
}

// Nothing records that a thread is woken, and the owner of its lock may change while it sleeps.
static enum ps_thread_phase check_sleeper(struct ps_threads *threads, struct ps_live_thread *thread)
{
    struct ps_thread_state *state = &thread->now.state;
    state->has_run = false;
    const bool is_due = (thread->age + thread->tid) % DORMANT_TICKS == 0;
    if (state->wait.lock || is_due)
        state->wait = ps_threads_find_lock(threads, thread);
    if (!is_due && threads->tick_us - thread->ran_us > DORMANT_US)
        return PS_THREAD_ASLEEP;
    struct ps_system_call call;
    if (ps_call_read(thread->syscall, ps_process_unix_bits(threads->process), &call) != PS_CALL_RUNNABLE)
        return memcmp(&call, &thread->call, sizeof call) == 0 ? PS_THREAD_ASLEEP : examine(threads, thread);
    state->queued = (struct ps_time_range){0, UINT64_MAX};
    return PS_THREAD_WOKEN;
}

static enum ps_thread_phase step(struct ps_threads *threads, struct ps_live_thread *thread)
{
    switch (thread->phase) {
    case PS_THREAD_NEW:
        if (threads->counts_turns && thread->schedstat >= 0 && thread->schedule.turns == 0)
            return PS_THREAD_NEW;
        thread->syscall = ps_threads_open_file(threads, thread, "syscall");
        return thread->syscall < 0 && (errno == ENOENT || errno == ESRCH) ? PS_THREAD_GONE
                                                                          : examine(threads, thread);
    case PS_THREAD_ASLEEP:
        return has_run(threads, thread) ? examine(threads, thread) : check_sleeper(threads, thread);
    case PS_THREAD_WOKEN:
        return has_run(threads, thread) ? examine(threads, thread) : PS_THREAD_WOKEN;
    case PS_THREAD_REQUESTED:
        return thread->sampler ? examine(threads, thread) : PS_THREAD_REQUESTED;
    case PS_THREAD_ACTIVE:
    case PS_THREAD_REFUSED:
        return examine(threads, thread);
    case PS_THREAD_GONE:
        break;
    }
    return PS_THREAD_GONE;
}

// Returns whether a sample of the kernel's is still to come.
static bool collect(struct ps_threads *threads)
{
    bool is_pending = false;
    if (threads->activity)
        ps_activity_read(threads->activity, PS_ACTIVITY_CONSUME, take_record, threads);
    for (struct ps_live_thread *thread = threads->items; thread < threads->items + threads->count; thread++)
        if (thread->phase == PS_THREAD_REQUESTED && thread->sampler)
            is_pending |= !collect_sample(threads, thread);
    take_answers(threads, 0);
    return is_pending;
}

void ps_threads_sample(struct ps_threads *threads)
{
    threads->tick_us = ps_clock_us();
    collect(threads);
    ps_threads_list(threads);
    for (struct ps_live_thread *thread = threads->items; thread < threads->items + threads->count; thread++) {
        const enum ps_thread_phase before = thread->phase;
        if (before == PS_THREAD_NEW || (!threads->activity && before != PS_THREAD_GONE))
            read_schedule(threads, thread);
        thread->phase = step(threads, thread);
        threads->needs_listing |= thread->phase == PS_THREAD_GONE && before != PS_THREAD_GONE;
    }
    if (threads->access == PS_PERF_REFUSED)
        request_stops(threads);
    take_latest_code_changes(threads);
}

void ps_threads_settle(struct ps_threads *threads)
{
    if (threads->tracer)
        ps_tracer_finish(threads->tracer);
    for (int ms = 0; collect(threads) && ms < SETTLING_MS && !ps_space_is_gone(&threads->process->space);
         ms++)
        poll(NULL, 0, 1);
    take_latest_code_changes(threads);
    if (threads->tracer)
        ps_tracer_close(threads->tracer);
    threads->tracer = NULL;
}
