// One program in a process, from its start or our arrival to its exit or the next exec.
#include "program.h"

#include "../system.h"
#include "launch/find.h"
#include "machine.h"

#include "profstream/base/alloc.h"
#include "profstream/base/digest.h"

#include <elf.h>
#include <errno.h>
#include <unistd.h>

enum { MOST_REFUSALS = 20, MOST_WINE_CHECKS = 300 };

static enum ps_target_state refuse(struct ps_live_program *program, struct ps_error *error)
{
    struct ps_buffer *scratch = &program->scratch;
    const struct ps_text status = ps_proc_read(program->process.pid, "status", scratch);
    const int tracer = (int)ps_proc_number(status, "TracerPid:");
    const bool is_foreign = geteuid() != 0 && ps_proc_number(status, "Uid:") != geteuid();
    const int yama =
        (int)ps_proc_number(ps_proc_read(getpid(), "../sys/kernel/yama/ptrace_scope", scratch), "");
    if (tracer)
        ps_fail(error, "process %d is tracing it; detach that debugger first", tracer);
    else if (is_foreign)
        ps_fail(error, "it belongs to another user; run ps-record as that user, or as root");
    else if (yama == 1 && geteuid() != 0)
        ps_fail(error, "kernel.yama.ptrace_scope is 1, which allows only descendants; launch it with "
                       "`ps-record -- COMMAND`, run as root, or `sysctl kernel.yama.ptrace_scope=0`");
    else if (yama > 1)
        ps_fail(error, "kernel.yama.ptrace_scope is %d; at 2 run as root, and at 3 reboot with less", yama);
    else
        ps_fail(error, "it is privileged or undumpable, or ptrace is forbidden here; run as root, and give a "
                       "container CAP_SYS_PTRACE");
    ps_error_place(error, "cannot attach to process %d", program->process.pid);
    return PS_TARGET_FAILED;
}

static enum ps_target_state open_files(struct ps_live_program *program, struct ps_error *error)
{
    program->threads.tasks = ps_proc_open_tasks(program->process.pid);
    const pid_t tid = program->threads.tasks ? ps_proc_live_thread(program->process.pid) : 0;
    program->process.space.memory = tid ? ps_proc_open(tid, "mem") : -1;
    const bool is_denied = tid && program->process.space.memory < 0 && (errno == EACCES || errno == EPERM);
    const struct ps_proc_stat stat = ps_proc_stat(tid ? tid : program->process.pid, &program->scratch);
    if (is_denied && stat.has_memory)
        return refuse(program, error);
    if (program->process.space.memory < 0)
        return ps_proc_stat(program->process.pid, &program->scratch).has_ended ? PS_TARGET_ENDED
                                                                               : PS_TARGET_ABSENT;
    ps_threads_open(&program->threads);
    return PS_TARGET_READY;
}

struct ps_live_program *ps_live_program_open(pid_t pid, enum ps_target_state *state, struct ps_error *error)
{
    struct ps_live_program *program = ps_alloc(1, sizeof *program);
    program->process.pid = pid;
    program->threads = (struct ps_threads){.process = &program->process, .staleness = &program->staleness};
    program->outside = ps_outside_create(pid);
    *state = open_files(program, error);
    if (*state == PS_TARGET_READY)
        return program;
    ps_live_program_close(program);
    return NULL;
}

void ps_live_program_close(struct ps_live_program *program)
{
    if (!program)
        return;
    ps_frame_source_end(program->frames);
    if (program->threads.tracer)
        ps_threads_settle(&program->threads);
    ps_threads_close(&program->threads);
    ps_outside_destroy(program->outside);
    if (program->threads.tasks)
        closedir(program->threads.tasks);
    ps_proc_close(program->process.space.memory);
    ps_space_free(&program->process.space);
    ps_staleness_free(&program->staleness);
    ps_buffer_free(&program->scratch);
    free(program);
}

static bool read_space(struct ps_live_program *program)
{
    if (!ps_staleness_read(&program->staleness, &program->process))
        return false;
    if (program->threads.access == PS_PERF_REFUSED)
        ps_gadgets_find(&program->threads.gadgets, &program->process);
    return true;
}

static bool emit_modules(struct ps_live_program *program, struct ps_recording *recording,
                         struct ps_error *error)
{
    ps_frame_source_set_modules(program->frames, &program->process.space);
    return ps_space_emit(&program->process.space, recording, error);
}

static bool is_tracing_forbidden(const struct ps_live_program *program)
{
    return program->threads.stops == 0 && program->threads.forbidden_stops >= MOST_REFUSALS;
}

static const struct ps_loaded *find_native_exe(struct ps_live_program *program, pid_t tid)
{
    const struct ps_space *space = &program->process.space;
    const struct ps_text path = ps_proc_exe(tid, &program->scratch);
    for (size_t i = 0; i < space->file_count; i++)
        if (space->files[i].is_module &&
            (space->files[i].base == space->exe_base ||
             ps_text_equal(ps_space_at(space, space->files[i].base)->path, path)))
            return &space->files[i];
    return NULL;
}

// A program may load other exes as libraries, so the one that it was started as comes first.
static const struct ps_loaded *find_windows_exe(struct ps_live_program *program, pid_t tid)
{
    const struct ps_loaded *found = NULL;
    for (size_t i = 0; i < program->process.space.file_count; i++) {
        const struct ps_loaded *file = &program->process.space.files[i];
        if (file->is_module && file->is_pe && !file->is_library &&
            (!found || ps_has_name(tid, file->name, &program->scratch)))
            found = file;
    }
    return found;
}

static bool is_traced_by_debugger(struct ps_live_program *program)
{
    const pid_t tracer =
        (pid_t)ps_proc_number(ps_proc_read(program->process.pid, "status", &program->scratch), "TracerPid:");
    return tracer && !ps_proc_is_brief_tracer(tracer, &program->scratch);
}

// The preloader unmaps its own header, so only the file says what it is. Returns 0 for a native process.
static uint32_t wine_loader_bits(struct ps_live_program *program, pid_t tid)
{
    if (!ps_wine_is_loader(ps_text_basename(ps_proc_exe(tid, &program->scratch))))
        return 0;
    const int file = ps_proc_open(tid, "exe");
    const struct ps_text header = ps_proc_reread(file, &program->scratch);
    ps_proc_close(file);
    return header.length > EI_CLASS && header.bytes[EI_CLASS] == ELFCLASS32 ? 32 : 64;
}

// One thread is proof enough, since a program may run the others on stacks of its own making.
static enum ps_wine_layout check_layout(const struct ps_threads *threads)
{
    enum ps_wine_layout best = PS_WINE_UNKNOWN;
    for (size_t i = 0; i < threads->count; i++) {
        const enum ps_wine_layout layout =
            ps_wine_check_layout(&threads->process->wine, &threads->process->space, threads->items[i].teb);
        best = PS_MAX(best, layout);
    }
    return best;
}

// A capture begins only once we know how to get from this Wine's Unix side to its Windows code.
static enum ps_target_state check_wine(struct ps_live_program *program, struct ps_error *error)
{
    // A thread's TEB, and so its Windows id, is known only once it has been copied.
    struct ps_threads *threads = &program->threads;
    ps_threads_sample(threads);
    if (is_tracing_forbidden(program))
        return refuse(program, error);
    const enum ps_wine_layout layout = check_layout(threads);
    const struct ps_live_thread *main_thread = ps_threads_find(threads, program->process.pid);
    if (layout == PS_WINE_KNOWN && main_thread &&
        (main_thread->teb || main_thread->phase == PS_THREAD_GONE) &&
        ps_threads_stream_tid(threads, program->process.pid))
        return PS_TARGET_READY;
    // A thread that has no processor cannot answer, which is no fault of Wine's.
    const bool has_answered =
        main_thread && (main_thread->teb_searches > 0 || main_thread->phase == PS_THREAD_GONE);
    if (layout != PS_WINE_UNKNOWN || !has_answered || ++program->wine_checks < MOST_WINE_CHECKS)
        return PS_TARGET_ABSENT;
    ps_fail(error,
            "cannot record process %d: its Wine keeps a thread's Windows registers in no place that is known "
            "from Wine 8 to 11; use one of those, or run ps-record.exe inside this Wine",
            program->process.pid);
    return PS_TARGET_FAILED;
}

// Sets `*exe` to the program's exe, unless that is still being loaded.
static enum ps_target_state find_exe(struct ps_live_program *program, const struct ps_loaded **exe,
                                     struct ps_error *error)
{
    // The kernel sets the stack's start once it has mapped the program.
    const pid_t tid = ps_proc_live_thread(program->process.pid);
    program->process.stack_start = ps_proc_stat(tid, &program->scratch).stack_start;
    const uint32_t loader_bits = wine_loader_bits(program, tid);
    if (!read_space(program) || !ps_space_at(&program->process.space, program->process.stack_start))
        return PS_TARGET_ABSENT;
    *exe = loader_bits ? find_windows_exe(program, tid) : find_native_exe(program, tid);
    if (!*exe)
        return PS_TARGET_ABSENT;
    program->process.bits = (*exe)->bits;
    if (!loader_bits)
        return PS_TARGET_READY;
    // A 32-bit loader is about to hand a 64-bit program over.
    if ((*exe)->bits > loader_bits)
        return PS_TARGET_ABSENT;
    program->process.wine = (struct ps_wine){loader_bits, (*exe)->bits};
    return check_wine(program, error);
}

// When Wine cannot load an exe in the process that it was started in,
// that process runs `start.exe /exec EXE`.
static void warn_of_go_between(struct ps_live_program *program, const struct ps_error *error)
{
    struct ps_text words = ps_proc_read(program->process.pid, "cmdline", &program->scratch), name, option,
                   exe;
    if (!ps_text_split(&words, '\0', &name) || !ps_text_split(&words, '\0', &option) ||
        !ps_text_split(&words, '\0', &exe) || !ps_is_same_name(name, "start.exe") ||
        !ps_text_is(option, "/exec"))
        return;
    exe = ps_text_basename(exe);
    ps_warn(error,
            "process %d is Wine's start.exe, which only waits for %.*s; to record that, give --exe %.*s",
            program->process.pid, PS_QUOTE(exe), PS_QUOTE(exe));
}

static uint32_t stream_tid(const void *threads, pid_t tid)
{
    return ps_threads_stream_tid(threads, tid);
}

enum ps_target_state ps_live_program_begin(struct ps_live_program *program, struct ps_recording *recording,
                                           struct ps_error *error)
{
    if (program->threads.access == PS_PERF_REFUSED && is_traced_by_debugger(program))
        return refuse(program, error);
    const struct ps_loaded *exe = NULL;
    const enum ps_target_state state = find_exe(program, &exe, error);
    if (state != PS_TARGET_READY)
        return state;
    if (!exe->bits) {
        ps_fail(error, "%s: cannot read it as an x86 or x86-64 program", exe->path ? exe->path : exe->name);
        return PS_TARGET_FAILED;
    }
    if (program->process.wine.bits)
        warn_of_go_between(program, error);
    struct ps_sha256 hash = {0};
    if (!ps_sha256_of_file(exe->path, &hash, error))
        ps_warn(error, "%s; the capture will have no hash", error->message);
    program->process.entry = exe->entry;
    program->has_begun = true;
    const uint32_t main_tid = ps_threads_stream_tid(&program->threads, program->process.pid);
    ps_recording_begin(recording,
                       &(struct ps_recorded_program){hash.hex, exe->base, exe->preferred_base, exe->bits,
                                                     main_tid, exe->is_pe, program->process.space.memory,
                                                     (uint32_t)program->process.pid});
    ps_machine_emit(&program->process, recording);
    const struct ps_presenter presenter = {program->process.pid, exe->entry, program->process.wine.bits != 0,
                                           stream_tid, &program->threads};
    ps_frame_source_begin(program->frames, &presenter, recording);
    return emit_modules(program, recording, error) ? PS_TARGET_READY : PS_TARGET_FAILED;
}

enum ps_target_state ps_live_program_sample(struct ps_live_program *program, struct ps_recording *recording,
                                            struct ps_error *error)
{
    ps_threads_sample(&program->threads);
    if (ps_space_is_gone(&program->process.space))
        return PS_TARGET_ABSENT;
    if (is_tracing_forbidden(program))
        return refuse(program, error);
    if (ps_staleness_is_due(&program->staleness, &program->process.space)) {
        ps_threads_emit_late(&program->threads, recording, false);
        if (!read_space(program))
            return PS_TARGET_ABSENT;
        if (!emit_modules(program, recording, error))
            return PS_TARGET_FAILED;
    }
    ps_outside_note(program->outside, &program->threads, recording);
    ps_frame_source_emit(program->frames);
    ps_threads_emit(&program->threads, recording);
    ps_staleness_end_tick(&program->staleness);
    return PS_TARGET_READY;
}

bool ps_live_program_has_crashed(struct ps_live_program *program)
{
    if (ps_proc_is_dumping_core(ps_proc_live_thread(program->process.pid), &program->scratch))
        return true;
    const struct ps_threads *threads = &program->threads;
    for (size_t i = 0; i < threads->count; i++)
        if (threads->items[i].teb)
            return ps_wine_is_debugged(&threads->process->wine, &threads->process->space,
                                       threads->items[i].teb);
    return false;
}
