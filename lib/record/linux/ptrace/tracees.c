// Stopping threads, and letting them go.
//
// Linux discards a signal that a program ignores, such as SIGWINCH, unless the thread that it is addressed to
// has a tracer. If that thread is stopped, another is woken to take the signal, and its epoll_wait or the
// like fails with EINTR. So while we trace an addressee, we attach to such bystanders too, without waking
// them, and repair the call of any that is woken.
#define _GNU_SOURCE
#include "tracees.h"

#include "../../system.h"
#include "../process/proc.h"

#include "profstream/base/alloc.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

enum {
    WAKE_US = 50,       // what a wake-up may take, ours or the thread's, besides the wait for a processor
    STOPPING_US = 200,  // the most that a thread runs on its way to stop, unless it is in a long system call
    STORM_US = 2000000, // after a signal, for which more are expected
};

enum stage {
    WANTED,
    ATTACHED, // only while a batch of requests is being made
    STOPPING,
    COMPLETING, // a transfer that the stop cut short
    WATCHED,    // a bystander, or one that will never stop
    WOKEN,      // a bystander that we have asked to stop
    PARKED,     // a bystander that we keep stopped
    RELEASED,
};

struct ps_tracee {
    struct ps_stop_request request;
    enum stage stage;
    uint64_t requested_us;
    struct ps_repair repair;
};

static struct ps_tracee *find(const struct ps_tracees *tracees, pid_t tid)
{
    for (size_t i = 0; i < tracees->count; i++)
        if (tracees->items[i].request.tid == tid && tracees->items[i].stage != RELEASED)
            return &tracees->items[i];
    return NULL;
}

static struct ps_tracee *add(struct ps_tracees *tracees, const struct ps_stop_request *request,
                             enum stage stage)
{
    tracees->items = ps_grow(tracees->items, &tracees->capacity, tracees->count + 1, sizeof *tracees->items);
    tracees->items[tracees->count] = (struct ps_tracee){.request = *request, .stage = stage};
    return &tracees->items[tracees->count++];
}

static bool has(const struct ps_tracees *tracees, enum stage stage)
{
    for (size_t i = 0; i < tracees->count; i++)
        if (tracees->items[i].stage == stage)
            return true;
    return false;
}

static bool has_addressee(const struct ps_tracees *tracees)
{
    for (size_t i = 0; i < tracees->count; i++)
        if (tracees->items[i].stage <= STOPPING && tracees->items[i].request.is_addressee)
            return true;
    return false;
}

static void send(struct ps_tracees *tracees, const struct ps_stop_answer *answer)
{
    ps_buffer_add(&tracees->answers, (struct ps_text){(const char *)answer, sizeof *answer});
}

static void give_up(struct ps_tracees *tracees, struct ps_tracee *tracee, enum ps_stop_outcome outcome,
                    enum stage next)
{
    if (tracee->stage <= STOPPING && tracee->request.wants_copy)
        send(tracees, &(struct ps_stop_answer){.tid = tracee->request.tid, .outcome = outcome});
    tracee->stage = next;
}

static struct ps_stop_answer copy_at(struct ps_tracees *tracees, const struct ps_stop_request *request,
                                     struct ps_position position, bool is_waiting)
{
    struct ps_stop_answer answer = {.tid = request->tid, .outcome = PS_STOP_COPIED};
    ps_thread_copy_read(&answer.copy, tracees->process, request->teb, position);
    answer.copy.state.is_waiting = answer.copy.state.has_run = is_waiting;
    return answer;
}

static struct ps_stop_answer copy_stopped(struct ps_tracees *tracees, const struct ps_tracee *tracee)
{
    const struct ps_registers *registers = &tracee->repair.registers;
    return copy_at(tracees, &tracee->request,
                   (struct ps_position){registers->ip, registers->sp, registers->bp},
                   tracee->repair.was_waiting);
}

// Requests

void ps_tracees_take_request(struct ps_tracees *tracees, const struct ps_stop_request *request)
{
    struct ps_tracee *tracee = find(tracees, request->tid);
    if (!tracee) {
        add(tracees, request, WANTED);
    } else if (request->wants_copy) {
        tracee->request = *request;
        if (tracee->stage == COMPLETING || tracee->stage == PARKED) {
            const struct ps_stop_answer answer = copy_stopped(tracees, tracee);
            send(tracees, &answer);
        } else if (tracee->stage != WANTED) {
            tracee->stage = ATTACHED;
        }
    }
}

// It may have blocked since the tick, and is better left alone then.
static bool copy_if_blocked(struct ps_tracees *tracees, const struct ps_stop_request *request)
{
    struct ps_system_call call;
    const uint32_t bits = ps_process_unix_bits(tracees->process);
    if (!request->wants_copy || ps_call_read(request->syscall, bits, &call) != PS_CALL_BLOCKED)
        return false;
    struct ps_stop_answer answer = copy_at(tracees, request, (struct ps_position){call.ip, call.sp, 0}, true);
    const bool is_unchanged = ps_call_is_unchanged(request->syscall, bits, &call);
    if (is_unchanged)
        send(tracees, &answer);
    else
        ps_buffer_free(&answer.copy.stack);
    return is_unchanged;
}

// Attaching fails alike for a thread that is exiting, one that has a tracer, and one that we may not trace.
static enum ps_stop_outcome explain_refusal(struct ps_tracees *tracees, pid_t tid)
{
    const struct ps_text status = ps_proc_read(tid, "status", &tracees->scratch);
    if (ps_proc_number(status, "VmSize:") == 0)
        return PS_STOP_MISSED;
    const pid_t other = (pid_t)ps_proc_number(status, "TracerPid:");
    return ps_proc_is_brief_tracer(other, &tracees->scratch) ? PS_STOP_TAKEN : PS_STOP_FORBIDDEN;
}

static void attach(struct ps_tracees *tracees, struct ps_tracee *tracee)
{
    const struct ps_stop_request *request = &tracee->request;
    if (copy_if_blocked(tracees, request))
        tracee->request.wants_copy = false;
    if (!request->wants_copy && !(request->fragility && has_addressee(tracees)))
        tracee->stage = RELEASED;
    else if (ptrace(PTRACE_SEIZE, request->tid, 0L, (long)PTRACE_O_TRACESYSGOOD) == 0)
        tracee->stage = request->wants_copy ? ATTACHED : WATCHED;
    else
        give_up(tracees, tracee, explain_refusal(tracees, request->tid), RELEASED);
}

// A request would cut a core dump short. A thread that we trace cannot begin one unseen.
static bool is_dumping_core(struct ps_tracees *tracees, pid_t tid)
{
    // The file that we keep open is the cheaper, but says nothing once the main thread has left.
    return !ps_text_find(ps_proc_reread(tracees->status, &tracees->scratch), "CoreDumping:\t0") &&
           ps_proc_is_dumping_core(tid, &tracees->scratch);
}

static void request_stops(struct ps_tracees *tracees)
{
    if (tracees->count == 0)
        return;
    struct ps_tracee *const first = tracees->items, *const end = first + tracees->count;
    const bool may_attach = has(tracees, WANTED) && ps_wineserver_guard(&tracees->server);
    // Addressees come last, once the bystanders are covered.
    for (int pass = 0; may_attach && pass < 2; pass++)
        for (struct ps_tracee *tracee = first; tracee < end; tracee++)
            if (tracee->stage == WANTED && (pass > 0 || !tracee->request.is_addressee))
                attach(tracees, tracee);
    struct ps_tracee *tracee = first;
    while (tracee < end && tracee->stage != ATTACHED)
        tracee++;
    const bool may_stop = tracee < end && !is_dumping_core(tracees, tracee->request.tid);
    for (; tracee < end; tracee++) {
        if (tracee->stage != ATTACHED)
            continue;
        tracee->requested_us = ps_clock_us();
        if (may_stop && ptrace(PTRACE_INTERRUPT, tracee->request.tid, 0L, 0L) == 0)
            tracee->stage = STOPPING;
        else
            give_up(tracees, tracee, PS_STOP_MISSED, WATCHED);
    }
}

// Stops

// A thread that we let go may take a signal for which a bystander was woken, which would then leave its call
// with no stop. So each that is seen to be awake is asked to stop. That leaves a gap of microseconds, which
// we can close for those that have no timeout by waking them too.
static void wake_bystanders(struct ps_tracees *tracees, bool wakes_untimed)
{
    for (struct ps_tracee *tracee = tracees->items; tracee < tracees->items + tracees->count; tracee++) {
        const struct ps_stop_request *request = &tracee->request;
        if (tracee->stage == WATCHED && request->fragility &&
            ((wakes_untimed && request->fragility == PS_FRAGILE_UNTIMED) ||
             ps_call_read(request->syscall, 64, &(struct ps_system_call){0}) == PS_CALL_RUNNABLE) &&
            ptrace(PTRACE_INTERRUPT, request->tid, 0L, 0L) == 0)
            tracee->stage = WOKEN;
    }
}

static struct ps_time_range time_queued(const struct ps_stop_request *request, uint64_t stopped_us)
{
    // A thread that needed no new turn to stop had a processor all along.
    struct ps_schedule after;
    if (!ps_schedule_read(request->schedstat, &after) || after.turns <= request->schedule.turns)
        return (struct ps_time_range){0};
    const uint64_t ran_us = after.ran_us - request->schedule.ran_us, started_us = stopped_us - ran_us;
    return (struct ps_time_range){started_us - (after.queued_us - request->schedule.queued_us) +
                                      PS_DISPLACED_US,
                                  ran_us > STOPPING_US ? started_us : UINT64_MAX};
}

static void answer_stopped(struct ps_tracees *tracees, const struct ps_tracee *tracee)
{
    const uint64_t stopped_us = PS_MAX(tracee->requested_us, tracees->woken_us);
    struct ps_stop_answer answer = copy_stopped(tracees, tracee);
    // One that we took out of a wait was queued only because we woke it.
    if (!tracee->repair.was_waiting)
        answer.copy.state.queued = time_queued(&tracee->request, stopped_us);
    answer.lost_us = ps_clock_us() - stopped_us + WAKE_US;
    send(tracees, &answer);
}

static void take_stop(struct ps_tracees *tracees, struct ps_tracee *tracee, int status)
{
    const struct ps_stop_request *request = &tracee->request;
    const enum stage stage = tracee->stage;
    if (stage != COMPLETING &&
        !ps_repair_begin(&tracee->repair, request->tid, tracees->process, request->gadgets)) {
        give_up(tracees, tracee, PS_STOP_MISSED, WATCHED);
        return;
    }
    if (stage == STOPPING || stage == ATTACHED)
        answer_stopped(tracees, tracee);
    tracee->stage = COMPLETING;
    if (ps_repair_continue(&tracee->repair, status))
        return;
    const long signal_number = ps_stop_signal(status);
    const bool is_group_stop = status >> 8 && (status & 0xff) != SIGTRAP;
    const bool stays = request->fragility && !is_group_stop && has_addressee(tracees);
    if (signal_number)
        tracees->storm_end_us = ps_clock_us() + STORM_US;
    if (stays && !signal_number && request->fragility == PS_FRAGILE_UNTIMED &&
        ps_clock_us() < tracees->storm_end_us) {
        waitpid(request->tid, NULL, WNOHANG | __WALL | __WNOTHREAD);
        tracee->stage = PARKED;
        return;
    }
    wake_bystanders(tracees, request->wants_copy);
    ptrace(stays ? PTRACE_CONT : PTRACE_DETACH, request->tid, 0L, signal_number);
    wake_bystanders(tracees, false);
    tracee->stage = stays ? WATCHED : RELEASED;
    tracee->request.wants_copy = tracee->request.is_addressee = false;
}

// Any thread that passes through the kernel's signal code may take a bystander's signal. So while signals
// keep coming, the bystanders that have no timeout are kept stopped for as long as we trace an addressee.
static void park_bystanders(struct ps_tracees *tracees)
{
    if (tracees->count == 0)
        return;
    const bool is_needed = has_addressee(tracees);
    if (is_needed && ps_clock_us() < tracees->storm_end_us)
        wake_bystanders(tracees, true);
    for (struct ps_tracee *tracee = tracees->items; !is_needed && tracee < tracees->items + tracees->count;
         tracee++) {
        if (tracee->stage == PARKED) {
            ptrace(PTRACE_DETACH, tracee->request.tid, 0L, 0L);
            tracee->stage = RELEASED;
        }
    }
}

// A stop is left unclaimed, so that the kernel still delivers its signal if we are killed.
// So is the process's end, which its parent must see.
bool ps_tracees_take_events(struct ps_tracees *tracees)
{
    for (;;) {
        siginfo_t event = {0};
        waitid(P_ALL, 0, &event, WEXITED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD);
        const pid_t tid = event.si_pid;
        struct ps_tracee *tracee = find(tracees, tid);
        if (!tid || (event.si_code != CLD_TRAPPED && tid == tracees->process->pid))
            return !tid;
        if (event.si_code != CLD_TRAPPED)
            waitpid(tid, NULL, WNOHANG | __WALL | __WNOTHREAD);
        else if (tid == tracees->server.pid)
            ps_wineserver_take_stop(&tracees->server, event.si_status);
        else // An exec may have changed its id.
            take_stop(tracees, tracee ? tracee : add(tracees, &(struct ps_stop_request){.tid = tid}, WOKEN),
                      event.si_status);
        // We keep wineserver stopped, so this one stop must be claimed.
        if (event.si_code == CLD_TRAPPED && tid == tracees->server.pid)
            waitpid(tid, NULL, WNOHANG | __WALL | __WNOTHREAD);
        if (event.si_code != CLD_TRAPPED && tracee)
            give_up(tracees, tracee, PS_STOP_MISSED, RELEASED);
    }
}

void ps_tracees_check_for_ends(struct ps_tracees *tracees)
{
    for (struct ps_tracee *tracee = tracees->items; tracee < tracees->items + tracees->count; tracee++)
        if (tracee->stage != WATCHED && tracee->stage != RELEASED &&
            !ps_proc_stat(tracee->request.tid, &tracees->scratch).has_memory)
            give_up(tracees, tracee, PS_STOP_MISSED, WATCHED);
    if (tracees->server.stage != PS_WINESERVER_FREE &&
        !ps_proc_stat(tracees->server.pid, &tracees->scratch).has_memory)
        tracees->server.stage = PS_WINESERVER_FREE;
}

// The whole

static bool is_tracing(const struct ps_tracees *tracees)
{
    return has(tracees, STOPPING) || has(tracees, COMPLETING) || has(tracees, WOKEN);
}

uint64_t ps_tracees_advance(struct ps_tracees *tracees)
{
    request_stops(tracees);
    park_bystanders(tracees);
    size_t kept = 0;
    for (size_t i = 0; i < tracees->count; i++)
        if (tracees->items[i].stage != RELEASED)
            tracees->items[kept++] = tracees->items[i];
    tracees->count = kept;
    return ps_wineserver_release(&tracees->server, is_tracing(tracees), has(tracees, WANTED));
}

bool ps_tracees_are_stopping(const struct ps_tracees *tracees)
{
    return has(tracees, STOPPING);
}

bool ps_tracees_are_idle(const struct ps_tracees *tracees)
{
    return !is_tracing(tracees) && tracees->server.stage == PS_WINESERVER_FREE;
}

void ps_tracees_abandon(struct ps_tracees *tracees)
{
    while (tracees->count > 0)
        give_up(tracees, &tracees->items[--tracees->count], PS_STOP_MISSED, RELEASED);
    tracees->server.stage = PS_WINESERVER_FREE;
}

void ps_tracees_free(struct ps_tracees *tracees)
{
    free(tracees->items);
    ps_buffer_free(&tracees->answers);
    ps_buffer_free(&tracees->scratch);
}
