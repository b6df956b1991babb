// The thread that does all the tracing. It does nothing else, so a stopped thread never waits while the
// recorder reads mappings or formats samples. Requests and answers pass through pipes.
//
// Only a stopped thread can be detached, but all are when their tracer exits. So once nothing is left but
// threads that we do not want to stop, this thread gives way to a successor.
#define _GNU_SOURCE
#include "tracer.h"

#include "../../system.h"
#include "../process/proc.h"
#include "../watchdog.h"

#include "profstream/base/alloc.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum {
    PATIENCE_US = 1000, // after which we may be waiting for a processor, with a thread stopped
    CHECK_US = 20000,   // between looks for threads that have ended without a word
    FINISH_US = 1000000,
    PIPE_BYTES = 1 << 20,
};

struct ps_tracer {
    struct ps_worker *keeper; // starts each tracing thread in turn
    int requests[2], answers[2], stops;

    // The rest belongs to the tracing thread.
    struct ps_watchdog *watchdog;
    struct ps_tracees tracees;
    uint64_t finish_us; // or 0 while more requests may come
};

// The tracing thread

static void send_answers(struct ps_tracer *tracer)
{
    struct ps_buffer *answers = &tracer->tracees.answers;
    if (answers->length > 0 && write(tracer->answers[1], answers->bytes, answers->length) > 0)
        answers->length = 0;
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
    const bool is_timed =
        ps_tracees_are_stopping(&tracer->tracees) && ps_schedule_read(own_schedstat, &before);
    ps_watchdog_rest(tracer->watchdog, is_timed ? ps_clock_us() + PATIENCE_US : UINT64_MAX);
    poll_until(files, PS_COUNT(files), until_us);
    if (is_timed)
        ps_schedule_read(own_schedstat, &after);
    tracer->tracees.woken_us = ps_clock_us() - (after.queued_us - before.queued_us);
    struct signalfd_siginfo ignored;
    if (files[1].revents && read(tracer->stops, &ignored, sizeof ignored) < 0)
        return;
    struct ps_stop_request requests[64];
    const ssize_t size = files[0].revents ? read(tracer->requests[0], requests, sizeof requests) : -1;
    if (size == 0)
        tracer->finish_us = ps_clock_us() + FINISH_US;
    for (ssize_t i = 0; i < size / (ssize_t)sizeof *requests; i++)
        ps_tracees_take_request(&tracer->tracees, &requests[i]);
}

static void trace(void *context)
{
    struct ps_tracer *tracer = context;
    const int own_schedstat = ps_proc_open(gettid(), "schedstat");
    struct ps_tracees *tracees = &tracer->tracees;
    bool is_idle = true;
    for (uint64_t until_us = UINT64_MAX, check_us = 0;;) {
        await(tracer, own_schedstat, is_idle ? UINT64_MAX : PS_MIN(until_us, check_us));
        if (!is_idle && !ps_tracees_take_events(tracees))
            break;
        const uint64_t now_us = ps_clock_us();
        if (!is_idle && now_us >= check_us)
            ps_tracees_check_for_ends(tracees);
        if (is_idle || now_us >= check_us)
            check_us = now_us + CHECK_US;
        until_us = ps_tracees_advance(tracees);
        send_answers(tracer);
        is_idle = ps_tracees_are_idle(tracees);
        if ((is_idle && tracees->count > 0) || (tracer->finish_us && (is_idle || now_us > tracer->finish_us)))
            break;
    }
    ps_tracees_abandon(tracees);
    send_answers(tracer);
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

        .requests = {-1, -1},
        .answers = {-1, -1},
        .stops = signalfd(-1, &child_signal, SFD_NONBLOCK | SFD_CLOEXEC),
        .tracees = {.process = process,
                    .status = ps_proc_open(process->pid, "status"),
                    .server = ps_wineserver_find(&process->space)},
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
    const int files[] = {tracer->requests[0],
                         tracer->requests[1],
                         tracer->answers[0],
                         tracer->answers[1],
                         tracer->stops,
                         tracer->tracees.status,
                         tracer->tracees.server.syscall};
    for (size_t i = 0; i < PS_COUNT(files); i++)
        ps_proc_close(files[i]);
    ps_tracees_free(&tracer->tracees);
    free(tracer);
}
