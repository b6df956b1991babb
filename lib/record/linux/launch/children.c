// The recorder as a parent.
#define _GNU_SOURCE
#include "children.h"

#include "../../system.h"

#include "profstream/base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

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

// Signals are blocked and then waited for, so that none can stop or end us while a thread is stopped.
static void catch_signals(struct ps_children *children)
{
    sigemptyset(&children->caught);
    const int always[] = {SIGINT, SIGTERM, SIGUSR1};
    const int unless_ignored[] = {SIGHUP, SIGTSTP, SIGTTIN, SIGTTOU};
    for (size_t i = 0; i < PS_COUNT(always); i++)
        sigaddset(&children->caught, always[i]);
    for (size_t i = 0; i < PS_COUNT(unless_ignored); i++) {
        struct sigaction action;
        if (sigaction(unless_ignored[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&children->caught, unless_ignored[i]);
    }
    signal(SIGCHLD, SIG_DFL);
    // SIGCHLD is for the tracer.
    sigset_t blocked = children->caught;
    sigaddset(&blocked, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &blocked, &children->mask_before);
}

bool ps_children_open(struct ps_children *children, const char *const *command, struct ps_error *error)
{
    *children = (struct ps_children){0};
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
}

// This also reaps the traced threads that have ended. An exec waits for that, and the tracer may be waiting
// for the exec. Stops are left to the tracer.
static void reap(struct ps_children *children)
{
    for (;;) {
        siginfo_t event = {0};
        children->are_all_gone = waitid(P_ALL, 0, &event, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0;
        if (event.si_pid == 0 || event.si_code == CLD_TRAPPED)
            return;
        waitpid(event.si_pid, NULL, WNOHANG | __WALL);
        if (event.si_pid == children->command) {
            children->fate = event.si_code == CLD_EXITED ? PS_COMMAND_EXITED : PS_COMMAND_KILLED;
            children->status = (uint32_t)event.si_status;
        }
    }
}

void ps_children_wait(struct ps_children *children, uint64_t until_us)
{
    // Even with no time left, signals are looked at once.
    int caught;
    do {
        const uint64_t now_us = ps_clock_us(), span_us = until_us - PS_MIN(now_us, until_us);
        const struct timespec span = {(time_t)(span_us / 1000000), (long)(span_us % 1000000 * 1000)};
        caught = sigtimedwait(&children->caught, NULL, &span);
        children->wants_save |= caught == SIGUSR1;
        children->wants_pause |= caught == SIGTSTP || caught == SIGTTIN || caught == SIGTTOU;
        children->is_interrupted |= caught == SIGINT || caught == SIGTERM || caught == SIGHUP;
    } while (caught == SIGUSR1 || (caught < 0 && errno == EINTR));
    reap(children);
}
