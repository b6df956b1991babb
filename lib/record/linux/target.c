// The Linux back end: which process to record, and each program that it runs in turn.
#include "../system.h"
#include "launch/find.h"
#include "launch/follow.h"
#include "program.h"
#include "watchdog.h"

#include "profstream/base/alloc.h"

#include <stdio.h>
#include <unistd.h>

enum {
    SEARCH_SHARE = 10, // looking through /proc takes a tenth of the time at most
    PARTING_US = 250000,
    CRASH_CHECK_US = 50000,
    REAPING_US = 2000,
};

struct ps_target {
    const struct ps_record_options *options;
    struct ps_children children;
    struct ps_watchdog *watchdog;
    struct ps_follower *follower; // for a command without --exe
    const char *exe;              // the name to look for, until a capture has begun; or NULL
    uint64_t search_us;
    pid_t pid; // or 0
    struct ps_live_program *program;
    struct ps_recording *recording; // that its threads were last given to, or NULL
    struct ps_frame_source *frames;
    bool has_ended, has_crashed;
    uint64_t crash_check_us; // when to look again
    uint64_t ticks;
    struct ps_buffer child; // the name last seen of a child
    struct ps_buffer scratch;
};

static bool check_pid(struct ps_target *target, struct ps_error *error)
{
    // A thread's id stands for its process.
    const pid_t given = (pid_t)target->options->pid;
    target->pid = (pid_t)ps_proc_number(ps_proc_read(given, "status", &target->scratch), "Tgid:");
    const struct ps_proc_stat stat = ps_proc_stat(target->pid, &target->scratch);
    if (stat.has_ended)
        return ps_fail(error, "no process %d is running; `ps -e` lists them, and --exe takes a name", given);
    if (target->pid == getpid())
        return ps_fail(error, "process %d is ps-record itself", given);
    if (!stat.has_memory && ps_proc_number(ps_proc_read(given, "status", &target->scratch), "Threads:") == 1)
        return ps_fail(error, "process %d has no program: it is a kernel thread, or is exiting", given);
    return true;
}

struct ps_target *ps_target_open(const struct ps_record_options *options, struct ps_error *error)
{
#ifndef __x86_64__
    ps_fail(error, "recording needs a build for x86-64, which also records i386 programs");
    return NULL;
#endif
    struct ps_frame_source *frames = ps_frame_source_open(&options->frame_call, error);
    if (!frames)
        return NULL;
    struct ps_target *target = ps_alloc(1, sizeof *target);
    target->frames = frames;
    target->options = options;
    target->exe = options->exe;
    if (!ps_children_open(&target->children, options->command, error) ||
        (options->pid && !check_pid(target, error))) {
        ps_target_close(target, &(struct ps_record_summary){0});
        return NULL;
    }
    target->watchdog = ps_watchdog_start();
    if (options->command && !options->exe)
        target->follower =
            ps_follower_create(&target->children, frames, ps_command_windows_exe(options->command));
    if (options->exe && !options->command && !ps_find_process(options->exe, false, &target->scratch))
        ps_warn(error, "waiting for a process named %s; Ctrl-C gives up", options->exe);
    return target;
}

// A request to stop cannot be taken back, so we must see it through before we pause or leave.
static void settle(struct ps_target *target)
{
    if (!target->program)
        return;
    ps_threads_settle(&target->program->threads);
    if (target->program->has_begun && target->recording)
        ps_threads_emit_late(&target->program->threads, target->recording, true);
}

void ps_target_close(struct ps_target *target, struct ps_record_summary *summary)
{
    settle(target);
    ps_frame_source_end(target->frames);
    ps_watchdog_stop(target->watchdog);
    // A launcher ends just after its game does, and a command just after the same Ctrl-C as we.
    const bool may_end = target->has_ended || target->children.is_interrupted;
    const uint64_t until_us = ps_clock_us() + (may_end ? PARTING_US : 0);
    ps_children_wait(&target->children, 0);
    while (target->children.fate == PS_COMMAND_RUNNING && ps_clock_us() < until_us)
        ps_children_wait(&target->children, ps_clock_us() + REAPING_US);
    snprintf(summary->child, sizeof summary->child, "%s", ps_buffer_string(&target->child));
    ps_buffer_free(&target->child);
    summary->fate = target->children.fate;
    summary->status = target->children.status;
    ps_live_program_close(target->program);
    ps_frame_source_close(target->frames, summary);
    ps_follower_destroy(target->follower);
    ps_children_close(&target->children);
    ps_buffer_free(&target->scratch);
    free(target);
}

bool ps_target_wait(struct ps_target *target, uint64_t until_us)
{
    ps_watchdog_rest(target->watchdog, until_us);
    ps_children_wait(&target->children, until_us);
    if (target->children.wants_pause) {
        target->children.wants_pause = false;
        settle(target);
        raise(SIGSTOP);
    }
    return !target->children.is_interrupted;
}

static void drop_program(struct ps_target *target)
{
    settle(target);
    ps_live_program_close(target->program);
    target->program = NULL;
}

static enum ps_target_state search(struct ps_target *target, struct ps_error *error)
{
    const uint64_t now_us = ps_clock_us();
    if (now_us < target->search_us)
        return PS_TARGET_ABSENT;
    const struct ps_record_options *options = target->options;
    target->pid = ps_find_process(target->exe, options->command != NULL, &target->scratch);
    // A command's own exe is about to start, and its first frames must not be missed.
    if (options->exe)
        target->search_us = now_us + SEARCH_SHARE * (ps_clock_us() - now_us);
    if (target->pid)
        return PS_TARGET_READY;
    // A launcher may leave a child to start the game.
    if (!options->command || !target->children.are_all_gone)
        return PS_TARGET_ABSENT;
    ps_fail(error,
            "the command ended, and no process named %s was seen among its descendants; if another program "
            "starts it, use --exe with no command",
            target->exe);
    return PS_TARGET_FAILED;
}

// Sets the target's `pid`.
static enum ps_target_state choose(struct ps_target *target, bool is_sampling, struct ps_error *error)
{
    if (target->follower)
        return ps_follower_choose(target->follower, is_sampling, &target->pid, error);
    // On its way to the program a process may pass through other names.
    if (target->exe && target->pid && !ps_has_name(target->pid, target->exe, &target->scratch))
        target->pid = 0;
    return target->pid ? PS_TARGET_READY : search(target, error);
}

static enum ps_target_state prepare(struct ps_target *target, struct ps_recording *recording,
                                    struct ps_error *error)
{
    if (target->program && ps_space_is_gone(&target->program->process.space))
        drop_program(target);
    const pid_t last_pid = target->pid;
    enum ps_target_state state = choose(target, target->program && target->program->has_begun, error);
    if (target->program && target->program->process.pid != target->pid)
        drop_program(target);
    if (target->pid && target->pid != last_pid)
        target->child.length = target->ticks = 0;
    if (state != PS_TARGET_READY)
        return state;
    if (!target->program)
        target->program = ps_live_program_open(target->pid, &state, error);
    if (!target->program)
        return (target->exe || target->follower) && state == PS_TARGET_ENDED ? PS_TARGET_ABSENT : state;
    target->program->frames = target->frames;
    return target->program->has_begun ? state : ps_live_program_begin(target->program, recording, error);
}

enum ps_target_state ps_target_prepare(struct ps_target *target, struct ps_recording *recording,
                                       struct ps_error *error)
{
    const enum ps_target_state state = prepare(target, recording, error);
    if (state == PS_TARGET_READY)
        target->exe = NULL;
    if (state == PS_TARGET_READY && target->follower)
        ps_follower_keep(target->follower, error);
    target->has_ended = state == PS_TARGET_ENDED;
    return state;
}

// Looks ever more rarely, so it costs next to nothing, and a child that lasts outlives a script's helpers.
static void look_for_child(struct ps_target *target)
{
    target->ticks++;
    if (target->options->exe || (target->ticks & (target->ticks - 1)) != 0)
        return;
    // Wine's processes are not one another's children.
    const bool is_wine = target->follower && target->program->process.wine.bits;
    const pid_t child =
        is_wine ? ps_follower_runner_up(target->follower) : ps_find_child(target->pid, &target->scratch);
    const struct ps_text name = child ? ps_process_name(child, &target->scratch) : (struct ps_text){0};
    if (name.length == 0)
        return;
    target->child.length = 0;
    ps_buffer_add(&target->child, name);
}

enum ps_target_state ps_target_sample(struct ps_target *target, struct ps_recording *recording,
                                      struct ps_error *error)
{
    look_for_child(target);
    target->recording = recording;
    target->program->threads.period_us = 1000000 / target->options->hz;
    return ps_live_program_sample(target->program, recording, error);
}

const char *ps_target_cause_to_save(struct ps_target *target)
{
    const bool is_requested = target->children.wants_save;
    target->children.wants_save = false;
    if (is_requested)
        return "SIGUSR1";
    if (target->follower && ps_follower_saw_game_end(target->follower))
        return "the program ended";
    // A crashed process lives on while it dumps core, or Wine shows its dialog, and may outlast the history.
    const uint64_t now_us = ps_clock_us();
    if (now_us < target->crash_check_us)
        return NULL;
    target->crash_check_us = now_us + CRASH_CHECK_US;
    const bool had_crashed = target->has_crashed;
    target->has_crashed = target->program && ps_live_program_has_crashed(target->program);
    return target->has_crashed && !had_crashed ? "the program crashed, or a debugger took it" : NULL;
}

bool ps_target_read(struct ps_target *target, uint64_t address, void *bytes, size_t size)
{
    return ps_memory_read(target->program->process.space.memory, address, bytes, size) == size;
}
