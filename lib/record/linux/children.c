// The recorder as a parent and a tracer.
#define _GNU_SOURCE
#include "children.h"

#include "../system.h"
#include "proc.h"
#include "schedule.h"

#include "profstream/base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

// What a wake-up may take besides the wait for a processor, which is measured.
enum { WAKE_US = 50 };

static _Noreturn void become(const struct ps_children *children, const char *const *command, int report)
{
    pthread_sigmask(SIG_SETMASK, &children->mask_before, NULL);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    execvp(command[0], (char *const *)command);
    const int cause = errno;
    _exit(write(report, &cause, sizeof cause) < 0 ? 126 : 127);
}

static bool launch(struct ps_children *children, const char *const *command, struct ps_error *error)
{
    // Launchers and Wine orphan their children. They must stay our descendants, for --exe and for Yama.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    // The pipe closes only once the new program has replaced ours; posix_spawn may return before that.
    int report[2];
    if (pipe2(report, O_CLOEXEC) != 0)
        return ps_fail_errno(error, command[0]);
    const pid_t pid = fork();
    if (pid == 0)
        become(children, command, report[1]);
    int cause = errno;
    close(report[1]);
    const bool ok = pid > 0 && read(report[0], &cause, sizeof cause) == 0;
    close(report[0]);
    if (!ok)
        return ps_fail(error, "%s: cannot run it: %s", command[0], strerror(cause));
    children->command = pid;
    children->fate = PS_COMMAND_RUNNING;
    return true;
}

// Signals are blocked and then waited for, so that none can stop or end us while a thread is held.
static void catch_signals(struct ps_children *children)
{
    sigemptyset(&children->caught);
    const int always[] = {SIGCHLD, SIGINT, SIGTERM, SIGUSR1, SIGIO};
    const int unless_ignored[] = {SIGHUP, SIGTSTP, SIGTTIN, SIGTTOU};
    for (size_t i = 0; i < PS_COUNT(always); i++)
        sigaddset(&children->caught, always[i]);
    for (size_t i = 0; i < PS_COUNT(unless_ignored); i++) {
        struct sigaction action;
        if (sigaction(unless_ignored[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&children->caught, unless_ignored[i]);
    }
    signal(SIGCHLD, SIG_DFL);
    pthread_sigmask(SIG_BLOCK, &children->caught, &children->mask_before);
}

bool ps_children_open(struct ps_children *children, const char *const *command, struct ps_error *error)
{
    *children = (struct ps_children){.own_schedule = ps_proc_open(getpid(), "schedstat")};
    children->counts_turns = ps_schedule_read(children->own_schedule, &children->scratch).turns > 0;
    catch_signals(children);
    if (command && !launch(children, command, error))
        return false;
    // Each thread takes a descriptor. The command has kept the limit that it was meant to have.
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    return true;
}

void ps_children_close(struct ps_children *children)
{
    // A late request to save must not end us while the last save is being written.
    signal(SIGUSR1, SIG_IGN);
    while (sigtimedwait(&children->caught, NULL, &(struct timespec){0}) > 0)
        continue;
    pthread_sigmask(SIG_SETMASK, &children->mask_before, NULL);
    ps_proc_close(children->own_schedule);
    ps_buffer_free(&children->scratch);
}

static bool poll_event(struct ps_children *children, struct ps_event *event)
{
    // A stop is left unclaimed, so that the kernel still delivers its signal if we are killed.
    const uint64_t now_us = ps_clock_us();
    siginfo_t info = {0};
    children->are_all_gone = waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0;
    if (info.si_pid == 0) {
        children->quiet_us = now_us;
        return false;
    }
    *event = (struct ps_event){info.si_pid, info.si_code == CLD_TRAPPED, info.si_status, children->quiet_us};
    if (event->is_stop)
        return true;
    waitpid(info.si_pid, NULL, WNOHANG | __WALL);
    if (info.si_pid == children->command) {
        children->fate = info.si_code == CLD_EXITED ? PS_COMMAND_EXITED : PS_COMMAND_KILLED;
        children->status = (uint32_t)info.si_status;
    }
    return true;
}

void ps_children_unblock_exec(struct ps_children *children)
{
    while (children->is_attaching) {
        siginfo_t info = {0};
        waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL);
        if (info.si_pid == 0 || info.si_pid == children->command || info.si_code == CLD_TRAPPED)
            return;
        waitid(P_PID, (id_t)info.si_pid, &info, WEXITED | WNOHANG | __WALL);
    }
}

// Returns the time that we have spent ready to run with no processor, or 0 if the kernel does not count it.
static uint64_t own_delay_us(struct ps_children *children)
{
    return ps_schedule_read(children->own_schedule, &children->scratch).queued_us;
}

static void sleep_for(struct ps_children *children, uint64_t span_us)
{
    const struct timespec span = {(time_t)(span_us / 1000000), (long)(span_us % 1000000 * 1000)};
    const int caught = sigtimedwait(&children->caught, NULL, &span);
    children->has_snapshot |= caught == SIGIO;
    children->wants_save |= caught == SIGUSR1;
    children->wants_pause |= caught == SIGTSTP || caught == SIGTTIN || caught == SIGTTOU;
    children->is_interrupted |= caught == SIGINT || caught == SIGTERM || caught == SIGHUP;
}

// On a busy machine a thread must wait its turn before it can stop, and is not held meanwhile. It stopped
// when we were woken, which is now, less our own wait for a processor.
static void sleep_for_stop(struct ps_children *children, uint64_t span_us)
{
    const uint64_t before_us = own_delay_us(children);
    sleep_for(children, span_us);
    const uint64_t now_us = ps_clock_us();
    if (before_us == 0 || now_us - children->quiet_us <= 2 * WAKE_US)
        return;
    const uint64_t woken_us = now_us - WAKE_US - (own_delay_us(children) - before_us);
    children->quiet_us = PS_MAX(children->quiet_us, woken_us);
}

bool ps_children_next(struct ps_children *children, uint64_t until_us, bool is_idle, struct ps_event *event)
{
    for (bool has_slept = false;; has_slept = true) {
        if (children->has_snapshot) {
            children->has_snapshot = false;
            *event = (struct ps_event){0};
            return true;
        }
        if (poll_event(children, event))
            return true;
        if (is_idle && children->wants_pause) {
            children->wants_pause = false;
            raise(SIGSTOP);
        }
        // Even with no time left, signals are looked at once.
        const uint64_t now_us = ps_clock_us(), span_us = until_us - PS_MIN(now_us, until_us);
        if ((has_slept && span_us == 0) || (is_idle && children->is_interrupted))
            return false;
        if (is_idle)
            sleep_for(children, span_us);
        else
            sleep_for_stop(children, span_us);
    }
}
