// The recorder's back end for Windows.
#include "../target.h"

#include "../system.h"
#include "loader.h"
#include "pace.h"
#include "process.h"
#include "threads.h"

#include "profstream/base/alloc.h"

// A snapshot of every process is dear, so it is taken less often than the core calls for it.
enum { SEARCH_US = 25000, PATIENCE_US = 5000000 };

struct ps_target {
    const struct ps_record_options *options;
    struct ps_pace pace;
    struct ps_command command;
    HANDLE process; // or NULL while it is sought
    uint64_t search_due_us, opened_us;
    bool has_begun, was_sampled;
    struct ps_loader loader;
    struct ps_threads threads;
};

static bool attach(struct ps_target *target, uint32_t pid, struct ps_error *error)
{
    target->process = target->loader.process = target->threads.process = ps_process_open(pid, error);
    // It comes second, so that it inherits any privilege that opening the process needed.
    target->threads.watchdog = target->process ? ps_watchdog_start(error) : NULL;
    target->opened_us = ps_clock_us();
    return target->threads.watchdog != NULL;
}

static bool launch(struct ps_target *target, struct ps_error *error)
{
    const struct ps_record_options *options = target->options;
    struct ps_command *command = &target->command;
    const bool ok = ps_command_create(command, options->command, options->exe != NULL, error) &&
                    (options->exe || attach(target, GetProcessId(command->process), error));
    if (ok)
        ps_command_resume(command);
    else if (command->process)
        TerminateProcess(command->process, EXIT_FAILURE); // none of it has run
    return ok;
}

static void destroy(struct ps_target *target)
{
    ps_threads_free(&target->threads);
    ps_loader_free(&target->loader);
    if (target->process)
        CloseHandle(target->process);
    ps_command_close(&target->command);
    ps_pace_end(&target->pace);
    free(target);
}

struct ps_target *ps_target_open(const struct ps_record_options *options, struct ps_error *error)
{
    if (options->frame_call.text && options->frame_call.kind != PS_FRAME_CALL_NONE) {
        ps_fail(error, "--frame-call needs the Linux recorder; on Windows, give --frame-counter ADDRESS");
        return NULL;
    }
    struct ps_target *target = ps_alloc(1, sizeof *target);
    target->options = options;
    ps_pace_start(&target->pace);
    if (options->command ? launch(target, error) : !options->pid || attach(target, options->pid, error))
        return target;
    destroy(target);
    return NULL;
}

void ps_target_close(struct ps_target *target, struct ps_record_summary *summary)
{
    HANDLE command = target->command.process;
    DWORD status = 0;
    if (command)
        summary->fate = ps_process_has_ended(command) && GetExitCodeProcess(command, &status)
                            ? PS_COMMAND_EXITED
                            : PS_COMMAND_RUNNING;
    summary->status = status;
    destroy(target);
}

bool ps_target_wait(struct ps_target *target, uint64_t until_us)
{
    return ps_pace_wait(&target->pace, until_us);
}

static enum ps_target_state search(struct ps_target *target, struct ps_error *error)
{
    if (ps_clock_us() < target->search_due_us)
        return PS_TARGET_ABSENT;
    const char *name = target->options->exe;
    const uint32_t pid = ps_process_find(name, target->command.job);
    if (pid)
        return attach(target, pid, error) ? PS_TARGET_ABSENT : PS_TARGET_FAILED;
    if (target->command.job && !ps_command_has_descendants(&target->command)) {
        ps_fail_placed(
            error, "the command ended without starting %s; if another program starts it, give --exe alone",
            name);
        return PS_TARGET_FAILED;
    }
    if (!target->search_due_us && !target->command.job)
        ps_warn(error, "waiting for %s to start", name);
    target->search_due_us = ps_clock_us() + SEARCH_US;
    return PS_TARGET_ABSENT;
}

static bool begin(struct ps_target *target, struct ps_recording *recording)
{
    struct ps_recorded_program program;
    struct ps_sha256 hash;
    if (!ps_loader_program(&target->loader, &program, &hash))
        return false;
    program.is_windows = true;
    program.main_tid = ps_threads_refresh(&target->threads);
    ps_recording_begin(recording, &program);
    return target->has_begun = true;
}

// Nothing could be seen just now: the process is starting or ending, or it keeps us out.
static enum ps_target_state explain_absence(const struct ps_target *target, struct ps_error *error)
{
    if (ps_process_has_ended(target->process))
        return PS_TARGET_ENDED;
    if (target->was_sampled || !target->has_begun || ps_clock_us() - target->opened_us < PATIENCE_US)
        return PS_TARGET_ABSENT;
    ps_fail_placed(
        error,
        "cannot suspend any thread of process %lu; run the recorder as administrator, and turn off "
        "whatever protects the program",
        GetProcessId(target->process));
    return PS_TARGET_FAILED;
}

enum ps_target_state ps_target_prepare(struct ps_target *target, struct ps_recording *recording,
                                       struct ps_error *error)
{
    if (!target->process)
        return search(target, error);
    if (!target->has_begun && !begin(target, recording))
        return explain_absence(target, error);
    ps_threads_refresh(&target->threads);
    return ps_loader_refresh(&target->loader, recording, error) ? PS_TARGET_READY : PS_TARGET_FAILED;
}

enum ps_target_state ps_target_sample(struct ps_target *target, struct ps_recording *recording,
                                      struct ps_error *error)
{
    if (ps_threads_sample(&target->threads, &target->loader, recording) == 0)
        return explain_absence(target, error);
    target->was_sampled = true;
    return PS_TARGET_READY;
}

const char *ps_target_cause_to_save(struct ps_target *target)
{
    // Windows has no SIGUSR1.
    (void)target;
    return NULL;
}

bool ps_target_read(struct ps_target *target, uint64_t address, void *bytes, size_t size)
{
    return ps_win32_read(target->process, address, bytes, size);
}
