// The thread that does all the tracing. It does nothing else, so a stopped thread never waits while the
// recorder reads mappings or formats samples. Requests and answers pass through pipes.
//
// Linux discards a signal that a program ignores, such as SIGWINCH, unless the thread that it is addressed to
// has a tracer. If that thread is stopped, another is woken to take the signal, and its epoll_wait or the
// like fails with EINTR. So while we trace an addressee, we attach to such bystanders too, without waking
// them, and repair the call of any that is woken. Only a stopped thread can be detached, but all are when
// their tracer exits. So once nothing but bystanders is left, this thread gives way to a successor.
#define _GNU_SOURCE
#include "tracer.h"

#include "../../system.h"
#include "../process/proc.h"
#include "../watchdog.h"
#include "wineserver.h"

#include "profstream/base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    WAKE_US = 50,       // what a wake-up may take, ours or the thread's, besides the wait for a processor
    STOPPING_US = 200,  // the most that a thread runs on its way to stop, unless it is in a long system call
    CHECK_US = 20000,   // between looks for threads that have ended without a word
    PATIENCE_US = 1000, // after which we may be waiting for a processor, with a thread stopped
    STORM_US = 2000000, // after a signal, for which more are expected
    FINISH_US = 1000000,
    PIPE_BYTES = 1 << 20,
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

struct tracee {
    struct ps_stop_request request;
    enum stage stage;
    uint64_t asked_us;
    struct ps_repair repair;
};

struct ps_tracer {
    struct ps_process *process;
    struct ps_worker *keeper; // starts each tracing thread in turn
    int requests[2], answers[2], stops;
    int status; // that file of the process's

    // The rest belongs to the tracing thread.
    struct ps_watchdog *watchdog;
    struct ps_wineserver server;
    struct tracee *tracees;
    size_t count, capacity;
    uint64_t woken_us, storm_end_us, checked_us, finish_us;
    struct ps_buffer unsent, scratch;
};

static struct tracee *find(const struct ps_tracer *tracer, pid_t tid)
{
    for (size_t i = 0; i < tracer->count; i++)
        if (tracer->tracees[i].request.tid == tid && tracer->tracees[i].stage != RELEASED)
            return &tracer->tracees[i];
    return NULL;
}

static struct tracee *add(struct ps_tracer *tracer, const struct ps_stop_request *request, enum stage stage)
{
    tracer->tracees = ps_grow(tracer->tracees, &tracer->capacity, tracer->count + 1, sizeof *tracer->tracees);
    tracer->tracees[tracer->count] = (struct tracee){.request = *request, .stage = stage};
    return &tracer->tracees[tracer->count++];
}

static bool has(const struct ps_tracer *tracer, enum stage stage)
{
    for (size_t i = 0; i < tracer->count; i++)
        if (tracer->tracees[i].stage == stage)
            return true;
    return false;
}

static bool has_addressee(const struct ps_tracer *tracer)
{
    for (size_t i = 0; i < tracer->count; i++)
        if (tracer->tracees[i].stage <= STOPPING && tracer->tracees[i].request.is_addressee)
            return true;
    return false;
}

static void send(struct ps_tracer *tracer, const struct ps_stop_answer *answer)
{
    ps_buffer_add(&tracer->unsent, (struct ps_text){(const char *)answer, sizeof *answer});
}

static void give_up(struct ps_tracer *tracer, struct tracee *tracee, enum ps_stop_outcome outcome,
                    enum stage next)
{
    if (tracee->stage <= STOPPING && tracee->request.wants_copy)
        send(tracer, &(struct ps_stop_answer){.tid = tracee->request.tid, .outcome = outcome});
    tracee->stage = next;
}

static struct ps_stop_answer copy_at(struct ps_tracer *tracer, const struct ps_stop_request *request,
                                     struct ps_position position, bool is_waiting)
{
    struct ps_stop_answer answer = {.tid = request->tid, .outcome = PS_STOP_COPIED};
    ps_thread_copy_read(&answer.copy, tracer->process, request->teb, position);
    answer.copy.state.is_waiting = answer.copy.state.has_run = is_waiting;
    return answer;
}

static struct ps_stop_answer copy_stopped(struct ps_tracer *tracer, const struct tracee *tracee)
{
    const struct ps_registers *registers = &tracee->repair.registers;
    return copy_at(tracer, &tracee->request,
                   (struct ps_position){registers->ip, registers->sp, registers->bp},
                   tracee->repair.was_waiting);
}

// Requests

static void take_request(struct ps_tracer *tracer, const struct ps_stop_request *request)
{
    struct tracee *tracee = find(tracer, request->tid);
    if (!tracee) {
        add(tracer, request, WANTED);
    } else if (request->wants_copy) {
        tracee->request = *request;
        if (tracee->stage == COMPLETING || tracee->stage == PARKED) {
            const struct ps_stop_answer answer = copy_stopped(tracer, tracee);
            send(tracer, &answer);
        } else if (tracee->stage != WANTED) {
            tracee->stage = ATTACHED;
        }
    }
}

// It may have blocked since the tick, and is better left alone then.
static bool copy_if_blocked(struct ps_tracer *tracer, const struct ps_stop_request *request)
{
    struct ps_call call;
    const uint32_t bits = ps_process_unix_bits(tracer->process);
    if (!request->wants_copy || ps_call_read(request->syscall, bits, &call) != PS_CALL_BLOCKED)
        return false;
    struct ps_stop_answer answer = copy_at(tracer, request, (struct ps_position){call.ip, call.sp, 0}, true);
    const bool is_unchanged = ps_call_is_unchanged(request->syscall, bits, &call);
    if (is_unchanged)
        send(tracer, &answer);
    else
        ps_buffer_free(&answer.copy.stack);
    return is_unchanged;
}

// Attaching fails alike for a thread that is exiting, one that has a tracer, and one that we may not trace.
static enum ps_stop_outcome explain_refusal(struct ps_tracer *tracer, pid_t tid)
{
    const struct ps_text status = ps_proc_read(tid, "status", &tracer->scratch);
    if (ps_proc_number(status, "VmSize:") == 0)
        return PS_STOP_MISSED;
    const pid_t other = (pid_t)ps_proc_number(status, "TracerPid:");
    return ps_proc_is_brief_tracer(other, &tracer->scratch) ? PS_STOP_TAKEN : PS_STOP_FORBIDDEN;
}

static void attach(struct ps_tracer *tracer, struct tracee *tracee)
{
    const struct ps_stop_request *request = &tracee->request;
    if (copy_if_blocked(tracer, request))
        tracee->request.wants_copy = false;
    if (!request->wants_copy && !(request->fragility && has_addressee(tracer)))
        tracee->stage = RELEASED;
    else if (ptrace(PTRACE_SEIZE, request->tid, 0L, (long)PTRACE_O_TRACESYSGOOD) == 0)
        tracee->stage = request->wants_copy ? ATTACHED : WATCHED;
    else
        give_up(tracer, tracee, explain_refusal(tracer, request->tid), RELEASED);
}

// A request would cut a core dump short. A thread that we trace cannot begin one unseen.
static bool is_dumping_core(struct ps_tracer *tracer, pid_t tid)
{
    // The file that we keep open is the cheaper, but says nothing once the main thread has left.
    return !ps_text_find(ps_proc_reread(tracer->status, &tracer->scratch), "CoreDumping:\t0") &&
           ps_proc_is_dumping_core(tid, &tracer->scratch);
}

static void ask_to_stop(struct ps_tracer *tracer)
{
    struct tracee *const first = tracer->tracees, *const end = first + tracer->count;
    const bool may_attach = has(tracer, WANTED) && ps_wineserver_guard(&tracer->server);
    // Addressees come last, once the bystanders are covered.
    for (int pass = 0; may_attach && pass < 2; pass++)
        for (struct tracee *tracee = first; tracee < end; tracee++)
            if (tracee->stage == WANTED && (pass > 0 || !tracee->request.is_addressee))
                attach(tracer, tracee);
    struct tracee *tracee = first;
    while (tracee < end && tracee->stage != ATTACHED)
        tracee++;
    const bool may_stop = tracee < end && !is_dumping_core(tracer, tracee->request.tid);
    for (; tracee < end; tracee++) {
        if (tracee->stage != ATTACHED)
            continue;
        tracee->asked_us = ps_clock_us();
        if (may_stop && ptrace(PTRACE_INTERRUPT, tracee->request.tid, 0L, 0L) == 0)
            tracee->stage = STOPPING;
        else
            give_up(tracer, tracee, PS_STOP_MISSED, WATCHED);
    }
}

// Stops

// A thread that we let go may take a signal for which a bystander was woken, which would then leave its call
// with no stop. So each that is seen to be awake is asked to stop. That leaves a gap of microseconds, which
// we can close for those that have no timeout by waking them too.
static void wake_bystanders(struct ps_tracer *tracer, bool wakes_untimed)
{
    for (struct tracee *tracee = tracer->tracees; tracee < tracer->tracees + tracer->count; tracee++) {
        const struct ps_stop_request *request = &tracee->request;
        if (tracee->stage == WATCHED && request->fragility &&
            ((wakes_untimed && request->fragility == PS_FRAGILE_UNTIMED) ||
             ps_call_read(request->syscall, 64, &(struct ps_call){0}) == PS_CALL_RUNNABLE) &&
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

static void answer_stopped(struct ps_tracer *tracer, const struct tracee *tracee)
{
    const uint64_t stopped_us = PS_MAX(tracee->asked_us, tracer->woken_us);
    struct ps_stop_answer answer = copy_stopped(tracer, tracee);
    // One that we took out of a wait was queued only because we woke it.
    if (!tracee->repair.was_waiting)
        answer.copy.state.queued = time_queued(&tracee->request, stopped_us);
    answer.lost_us = ps_clock_us() - stopped_us + WAKE_US;
    send(tracer, &answer);
}

static void take_stop(struct ps_tracer *tracer, struct tracee *tracee, int status)
{
    const struct ps_stop_request *request = &tracee->request;
    const enum stage stage = tracee->stage;
    if (stage != COMPLETING &&
        !ps_repair_begin(&tracee->repair, request->tid, tracer->process, request->gadgets)) {
        give_up(tracer, tracee, PS_STOP_MISSED, WATCHED);
        return;
    }
    if (stage == STOPPING || stage == ATTACHED)
        answer_stopped(tracer, tracee);
    tracee->stage = COMPLETING;
    if (ps_repair_continue(&tracee->repair, status))
        return;
    const long signal_number = ps_stop_signal(status);
    const bool is_group_stop = status >> 8 && (status & 0xff) != SIGTRAP;
    const bool stays = request->fragility && !is_group_stop && has_addressee(tracer);
    if (signal_number)
        tracer->storm_end_us = ps_clock_us() + STORM_US;
    if (stays && !signal_number && request->fragility == PS_FRAGILE_UNTIMED &&
        ps_clock_us() < tracer->storm_end_us) {
        waitpid(request->tid, NULL, WNOHANG | __WALL | __WNOTHREAD);
        tracee->stage = PARKED;
        return;
    }
    wake_bystanders(tracer, request->wants_copy);
    ptrace(stays ? PTRACE_CONT : PTRACE_DETACH, request->tid, 0L, signal_number);
    wake_bystanders(tracer, false);
    tracee->stage = stays ? WATCHED : RELEASED;
    tracee->request.wants_copy = tracee->request.is_addressee = false;
}

// Any thread that passes through the kernel's signal code may take a bystander's signal. So while signals
// keep coming, the bystanders that have no timeout are kept stopped for as long as we trace an addressee.
static void park_bystanders(struct ps_tracer *tracer)
{
    const bool is_needed = has_addressee(tracer);
    if (is_needed && ps_clock_us() < tracer->storm_end_us)
        wake_bystanders(tracer, true);
    for (struct tracee *tracee = tracer->tracees; !is_needed && tracee < tracer->tracees + tracer->count;
         tracee++) {
        if (tracee->stage == PARKED) {
            ptrace(PTRACE_DETACH, tracee->request.tid, 0L, 0L);
            tracee->stage = RELEASED;
        }
    }
}

// Returns false if the process has ended. A stop is left unclaimed, so that the kernel still delivers its
// signal if we are killed. So is the process's end, which its parent must see.
static bool take_events(struct ps_tracer *tracer)
{
    for (;;) {
        siginfo_t event = {0};
        waitid(P_ALL, 0, &event, WEXITED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD);
        const pid_t tid = event.si_pid;
        struct tracee *tracee = find(tracer, tid);
        if (!tid || (event.si_code != CLD_TRAPPED && tid == tracer->process->pid))
            return !tid;
        if (event.si_code != CLD_TRAPPED)
            waitpid(tid, NULL, WNOHANG | __WALL | __WNOTHREAD);
        else if (tid == tracer->server.pid)
            ps_wineserver_take_stop(&tracer->server, event.si_status);
        else // An exec may have changed its id.
            take_stop(tracer, tracee ? tracee : add(tracer, &(struct ps_stop_request){.tid = tid}, WOKEN),
                      event.si_status);
        // We keep wineserver stopped, so this one stop must be claimed.
        if (event.si_code == CLD_TRAPPED && tid == tracer->server.pid)
            waitpid(tid, NULL, WNOHANG | __WALL | __WNOTHREAD);
        if (event.si_code != CLD_TRAPPED && tracee)
            give_up(tracer, tracee, PS_STOP_MISSED, RELEASED);
    }
}

// A main thread that exits before the others gives no event, and nor does a thread that another of ours
// reaps.
static void check_for_ends(struct ps_tracer *tracer)
{
    if (ps_clock_us() - tracer->checked_us < CHECK_US)
        return;
    tracer->checked_us = ps_clock_us();
    for (struct tracee *tracee = tracer->tracees; tracee < tracer->tracees + tracer->count; tracee++)
        if (tracee->stage != WATCHED && tracee->stage != RELEASED &&
            !ps_proc_stat(tracee->request.tid, &tracer->scratch).has_memory)
            give_up(tracer, tracee, PS_STOP_MISSED, WATCHED);
    if (tracer->server.stage != PS_WINESERVER_FREE &&
        !ps_proc_stat(tracer->server.pid, &tracer->scratch).has_memory)
        tracer->server.stage = PS_WINESERVER_FREE;
}

// The tracing thread

static void flush(struct ps_tracer *tracer)
{
    if (tracer->unsent.length > 0 &&
        write(tracer->answers[1], tracer->unsent.bytes, tracer->unsent.length) > 0)
        tracer->unsent.length = 0;
    size_t kept = 0;
    for (size_t i = 0; i < tracer->count; i++)
        if (tracer->tracees[i].stage != RELEASED)
            tracer->tracees[kept++] = tracer->tracees[i];
    tracer->count = kept;
}

static void poll_until(struct pollfd *files, nfds_t count, uint64_t until_us)
{
    const uint64_t now_us = ps_clock_us(), span_us = until_us - PS_MIN(now_us, until_us);
    const struct timespec span = {(time_t)(span_us / 1000000), (long)(span_us % 1000000 * 1000)};
    ppoll(files, count, until_us == UINT64_MAX ? NULL : &span, NULL);
}

// A thread stopped when we were woken, which is now, less our own wait for a processor.
static void await(struct ps_tracer *tracer, int own_schedstat, uint64_t until_us)
{
    struct pollfd files[] = {{tracer->finish_us ? -1 : tracer->requests[0], POLLIN, 0},
                             {tracer->stops, POLLIN, 0}};
    struct ps_schedule before = {0}, after = {0};
    const bool is_timed = has(tracer, STOPPING) && ps_schedule_read(own_schedstat, &before);
    ps_watchdog_rest(tracer->watchdog, is_timed ? ps_clock_us() + PATIENCE_US : UINT64_MAX);
    poll_until(files, PS_COUNT(files), until_us);
    if (is_timed)
        ps_schedule_read(own_schedstat, &after);
    tracer->woken_us = ps_clock_us() - (after.queued_us - before.queued_us);
    struct signalfd_siginfo ignored;
    if (files[1].revents && read(tracer->stops, &ignored, sizeof ignored) < 0)
        return;
    struct ps_stop_request requests[64];
    const ssize_t size = files[0].revents ? read(tracer->requests[0], requests, sizeof requests) : -1;
    if (size == 0)
        tracer->finish_us = ps_clock_us() + FINISH_US;
    for (ssize_t i = 0; i < size / (ssize_t)sizeof *requests; i++)
        take_request(tracer, &requests[i]);
}

static void trace(void *context)
{
    struct ps_tracer *tracer = context;
    const int own_schedstat = ps_proc_open(gettid(), "schedstat");
    for (uint64_t until_us = UINT64_MAX;;) {
        await(tracer, own_schedstat, until_us);
        if (until_us == UINT64_MAX)
            tracer->checked_us = ps_clock_us();
        else if (!take_events(tracer))
            break;
        ask_to_stop(tracer);
        check_for_ends(tracer);
        park_bystanders(tracer);
        const bool is_tracing = has(tracer, STOPPING) || has(tracer, COMPLETING) || has(tracer, WOKEN);
        until_us = ps_wineserver_release(&tracer->server, is_tracing, has(tracer, WANTED));
        flush(tracer);
        const bool is_idle = !is_tracing && tracer->server.stage == PS_WINESERVER_FREE;
        if (is_idle ? tracer->count > 0 || tracer->finish_us
                    : tracer->finish_us && ps_clock_us() > tracer->finish_us)
            break;
        if (!is_idle)
            until_us = PS_MIN(until_us, tracer->checked_us + CHECK_US);
    }
    for (size_t i = 0; i < tracer->count; i++)
        give_up(tracer, &tracer->tracees[i], PS_STOP_MISSED, RELEASED);
    tracer->server.stage = PS_WINESERVER_FREE;
    flush(tracer);
    ps_proc_close(own_schedstat);
}

static void keep_tracing(void *context)
{
    struct ps_tracer *tracer = context;
    tracer->watchdog = ps_watchdog_start();
    for (struct ps_worker *worker;
         !tracer->finish_us && ps_worker_start(&worker, trace, tracer, &(struct ps_error){0});)
        ps_worker_join(worker);
    ps_watchdog_stop(tracer->watchdog);
}

// The recorder's side

struct ps_tracer *ps_tracer_open(struct ps_process *process)
{
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    struct ps_tracer *tracer = ps_alloc(1, sizeof *tracer);
    *tracer = (struct ps_tracer){
        .process = process,
        .requests = {-1, -1},
        .answers = {-1, -1},
        .stops = signalfd(-1, &child_signal, SFD_NONBLOCK | SFD_CLOEXEC),
        .status = ps_proc_open(process->pid, "status"),
        .server = ps_wineserver_find(&process->space),
    };
    if (tracer->stops < 0 || pipe2(tracer->requests, O_CLOEXEC) != 0 ||
        pipe2(tracer->answers, O_CLOEXEC) != 0 ||
        !ps_worker_start(&tracer->keeper, keep_tracing, tracer, &(struct ps_error){0})) {
        ps_tracer_close(tracer);
        return NULL;
    }
    fcntl(tracer->requests[0], F_SETPIPE_SZ, PIPE_BYTES);
    fcntl(tracer->answers[0], F_SETPIPE_SZ, PIPE_BYTES);
    return tracer;
}

void ps_tracer_request(struct ps_tracer *tracer, const struct ps_stop_request *requests, size_t count)
{
    // So much is written in one piece, and the reader never gets half a request.
    enum { BATCH = PIPE_BUF / sizeof *requests };
    for (size_t at = 0; at < count; at += BATCH)
        if (write(tracer->requests[1], requests + at, PS_MIN(count - at, BATCH) * sizeof *requests) < 0)
            return;
}

bool ps_tracer_next(struct ps_tracer *tracer, uint64_t until_us, struct ps_stop_answer *answer)
{
    struct pollfd answers = {tracer->answers[0], POLLIN, 0};
    poll_until(&answers, 1, until_us);
    size_t size = 0;
    for (ssize_t count = 1; answers.revents && size < sizeof *answer && count > 0; size += (size_t)count)
        count = read(answers.fd, (char *)answer + size, sizeof *answer - size);
    return size == sizeof *answer;
}

void ps_tracer_finish(struct ps_tracer *tracer)
{
    ps_proc_close(tracer->requests[1]);
    ps_worker_join(tracer->keeper);
    tracer->requests[1] = -1;
}

void ps_tracer_close(struct ps_tracer *tracer)
{
    const int files[] = {tracer->requests[0], tracer->requests[1], tracer->answers[0],    tracer->answers[1],
                         tracer->stops,       tracer->status,      tracer->server.syscall};
    for (size_t i = 0; i < PS_COUNT(files); i++)
        ps_proc_close(files[i]);
    free(tracer->tracees);
    ps_buffer_free(&tracer->unsent);
    ps_buffer_free(&tracer->scratch);
    free(tracer);
}
