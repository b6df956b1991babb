// One program in a process, from its start or our arrival to its exit or the next exec.
#include "program.h"

#include "../system.h"
#include "find.h"
#include "live_thread.h"

#include "profstream/base/alloc.h"
#include "profstream/base/digest.h"

#include <elf.h>
#include <errno.h>
#include <unistd.h>

// The mappings are read after a sign of change, and without one now and then, for a small share of the time.
// A few readings in a row are allowed, because libraries load in bursts and their frames are lost until then.
enum { CHANGED_SHARE = 30, MOST_IN_A_BURST = 16, ROUTINE_SHARE = 300, ROUTINE_US = 250000 };
enum { MOST_REFUSALS = 20, MOST_WINE_CHECKS = 300 };

static enum ps_target_state refuse(struct ps_live_program *program, struct ps_error *error)
{
    struct ps_buffer *scratch = &program->scratch;
    const struct ps_text status = ps_proc_read(program->pid, "status", scratch);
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
    ps_error_place(error, "cannot attach to process %d", program->pid);
    return PS_TARGET_FAILED;
}

static enum ps_target_state open_files(struct ps_live_program *program, struct ps_error *error)
{
    program->threads.tasks = ps_proc_open_tasks(program->pid);
    const pid_t tid = program->threads.tasks ? ps_proc_live_thread(program->pid) : 0;
    program->space.memory = tid ? ps_proc_open(tid, "mem") : -1;
    const bool is_denied = tid && program->space.memory < 0 && (errno == EACCES || errno == EPERM);
    const struct ps_proc_stat stat = ps_proc_stat(tid ? tid : program->pid, &program->scratch);
    if (is_denied && stat.has_memory)
        return refuse(program, error);
    if (program->space.memory < 0)
        return ps_proc_stat(program->pid, &program->scratch).has_ended ? PS_TARGET_ENDED : PS_TARGET_ABSENT;
    program->sizes = ps_proc_open(tid, "statm");
    program->threads.status = ps_proc_open(program->pid, "status");
    return PS_TARGET_READY;
}

struct ps_live_program *ps_live_program_open(pid_t pid, struct ps_children *children,
                                             enum ps_target_state *state, struct ps_error *error)
{
    struct ps_live_program *program = ps_alloc(1, sizeof *program);
    *program = (struct ps_live_program){
        .pid = pid,
        .sizes = -1,
        .threads = {.pid = pid, .status = -1, .space = &program->space, .children = children}};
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
    if (program->threads.tasks)
        closedir(program->threads.tasks);
    ps_proc_close(program->space.memory);
    ps_proc_close(program->sizes);
    ps_threads_free(&program->threads);
    ps_space_free(&program->space);
    ps_buffer_free(&program->scratch);
    free(program);
}

// Counts the pages that are neither data nor stack, which a module changes and the heap does not.
static uint64_t count_fixed_pages(struct ps_live_program *program)
{
    enum { SIZE = 0, DATA = 5 };
    struct ps_text line = ps_proc_reread(program->sizes, &program->scratch);
    uint64_t pages[DATA + 1] = {0};
    for (size_t i = 0; i <= DATA; i++)
        ps_text_decimal(ps_text_word(&line), &pages[i]);
    return pages[SIZE] - pages[DATA];
}

static bool read_space(struct ps_live_program *program)
{
    program->has_new_code = false;
    program->fixed_pages = count_fixed_pages(program);
    const bool ok = ps_space_read(&program->space, ps_proc_live_thread(program->pid));
    program->read_us = ps_clock_us();
    const uint64_t pause_us = CHANGED_SHARE * program->space.cost_us;
    const uint64_t earliest_us = program->read_us - PS_MIN(MOST_IN_A_BURST * pause_us, program->read_us);
    program->next_read_us = PS_MIN(PS_MAX(program->next_read_us, earliest_us), program->read_us) + pause_us;
    return ok && !ps_space_is_gone(&program->space);
}

static bool is_space_stale(struct ps_live_program *program)
{
    const enum ps_code_news news = ps_threads_code_news(&program->threads);
    program->has_new_code |= news == PS_CODE_MAPPED;
    const uint64_t now_us = ps_clock_us(), age_us = now_us - program->read_us,
                   cost_us = program->space.cost_us;
    if (program->threads.saw_unknown_address || age_us >= PS_MAX(ROUTINE_US, ROUTINE_SHARE * cost_us))
        return true;
    if (now_us < program->next_read_us)
        return false;
    if (program->has_new_code)
        return true;
    // The weaker signs also come of each new thread's guard page. While the kernel tells of new code, they
    // are needed only for code that goes away, and for what the youngest threads do.
    if (news == PS_CODE_SAME && age_us < ROUTINE_SHARE * cost_us)
        return false;
    return count_fixed_pages(program) != program->fixed_pages ||
           ps_space_has_swapped(&program->space, &program->scratch);
}

static const struct ps_loaded *find_native_exe(struct ps_live_program *program, pid_t tid)
{
    const struct ps_space *space = &program->space;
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
    for (size_t i = 0; i < program->space.file_count; i++) {
        const struct ps_loaded *file = &program->space.files[i];
        if (file->is_module && file->is_pe && !file->is_library &&
            (!found || ps_has_name(tid, file->name, &program->scratch)))
            found = file;
    }
    return found;
}

static bool is_traced_by_debugger(struct ps_live_program *program)
{
    const pid_t tracer =
        (pid_t)ps_proc_number(ps_proc_read(program->pid, "status", &program->scratch), "TracerPid:");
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
            ps_wine_check_layout(&threads->wine, threads->space, &threads->items[i].windows);
        best = PS_MAX(best, layout);
    }
    return best;
}

// A capture begins only once we know how to get from this Wine's Unix side to its Windows code.
static enum ps_target_state check_wine(struct ps_live_program *program, struct ps_error *error)
{
    // A thread's TEB, and so its Windows id, is known only once it has been stopped.
    struct ps_threads *threads = &program->threads;
    ps_threads_take(threads);
    if (!threads->has_held && threads->refusals >= MOST_REFUSALS)
        return refuse(program, error);
    const enum ps_wine_layout layout = check_layout(threads);
    if (layout == PS_WINE_KNOWN && ps_threads_main_tid(threads))
        return PS_TARGET_READY;
    // A thread that has no processor cannot answer, which is no fault of Wine's.
    if (layout != PS_WINE_UNKNOWN || threads->asked_count > 0 || ++program->wine_checks < MOST_WINE_CHECKS)
        return PS_TARGET_ABSENT;
    ps_fail(error,
            "cannot record process %d: its Wine keeps a thread's Windows registers in no place that is known "
            "from Wine 8 to 11; use one of those, or run ps-record.exe inside this Wine",
            program->pid);
    return PS_TARGET_FAILED;
}

// Sets `*exe` to the program's exe, unless that is still being loaded.
static enum ps_target_state find_exe(struct ps_live_program *program, const struct ps_loaded **exe,
                                     struct ps_error *error)
{
    // The kernel sets the stack's start once it has mapped the program.
    const pid_t tid = ps_proc_live_thread(program->pid);
    program->threads.stack_start = ps_proc_stat(tid, &program->scratch).stack_start;
    const uint32_t loader_bits = wine_loader_bits(program, tid);
    if (!read_space(program) || !ps_space_at(&program->space, program->threads.stack_start))
        return PS_TARGET_ABSENT;
    *exe = loader_bits ? find_windows_exe(program, tid) : find_native_exe(program, tid);
    if (!*exe)
        return PS_TARGET_ABSENT;
    if (!loader_bits)
        return PS_TARGET_READY;
    // A 32-bit loader is about to hand a 64-bit program over.
    if ((*exe)->bits > loader_bits)
        return PS_TARGET_ABSENT;
    program->threads.wine = (struct ps_wine){loader_bits, (*exe)->bits};
    return check_wine(program, error);
}

// When Wine cannot load an exe in the process that it was started in, that process runs `start.exe /exec
// EXE`.
static void warn_of_go_between(struct ps_live_program *program, const struct ps_error *error)
{
    struct ps_text words = ps_proc_read(program->pid, "cmdline", &program->scratch), name, option, exe;
    if (!ps_text_split(&words, '\0', &name) || !ps_text_split(&words, '\0', &option) ||
        !ps_text_split(&words, '\0', &exe) || !ps_is_same_name(name, "start.exe") ||
        !ps_text_is(option, "/exec"))
        return;
    exe = ps_text_basename(exe);
    ps_warn(error,
            "process %d is Wine's start.exe, which only waits for %.*s; to record that, give --exe %.*s",
            program->pid, PS_QUOTE(exe), PS_QUOTE(exe));
}

static uint32_t stream_tid(const void *threads, pid_t tid)
{
    return ps_threads_stream_tid(threads, tid);
}

enum ps_target_state ps_live_program_begin(struct ps_live_program *program, struct ps_recording *recording,
                                           struct ps_error *error)
{
    if (is_traced_by_debugger(program))
        return refuse(program, error);
    const struct ps_loaded *exe = NULL;
    const enum ps_target_state state = find_exe(program, &exe, error);
    if (state != PS_TARGET_READY)
        return state;
    if (!exe->bits) {
        ps_fail(error, "%s: cannot read it as an x86 or x86-64 program", exe->path ? exe->path : exe->name);
        return PS_TARGET_FAILED;
    }
    if (program->threads.wine.bits)
        warn_of_go_between(program, error);
    struct ps_sha256 hash = {0};
    if (!ps_sha256_of_file(exe->path, &hash, error))
        ps_warn(error, "%s; the capture will have no hash", error->message);
    program->threads.entry = exe->entry;
    program->threads.bits = exe->bits;
    program->has_begun = true;
    const uint32_t main_tid =
        program->threads.wine.bits ? ps_threads_main_tid(&program->threads) : (uint32_t)program->pid;
    ps_recording_begin(recording, &(struct ps_recorded_program){
                                      hash.hex, exe->base, exe->preferred_base, exe->bits, main_tid,
                                      exe->is_pe, program->space.memory, (uint32_t)program->pid});
    const struct ps_presenter presenter = {program->pid, exe->entry, program->threads.wine.bits != 0,
                                           stream_tid, &program->threads};
    ps_frame_source_begin(program->frames, &presenter, recording);
    ps_frame_source_set_modules(program->frames, &program->space);
    return ps_space_tell(&program->space, recording, error) ? PS_TARGET_READY : PS_TARGET_FAILED;
}

enum ps_target_state ps_live_program_sample(struct ps_live_program *program, struct ps_recording *recording,
                                            struct ps_error *error)
{
    ps_threads_take(&program->threads);
    if (ps_space_is_gone(&program->space))
        return PS_TARGET_ABSENT;
    if (!program->threads.has_held && program->threads.refusals >= MOST_REFUSALS)
        return refuse(program, error);
    if (is_space_stale(program)) {
        if (!read_space(program))
            return PS_TARGET_ABSENT;
        if (!ps_space_tell(&program->space, recording, error))
            return PS_TARGET_FAILED;
        ps_frame_source_set_modules(program->frames, &program->space);
    }
    ps_frame_source_emit(program->frames);
    ps_threads_tell(&program->threads, recording);
    return PS_TARGET_READY;
}

bool ps_live_program_has_crashed(struct ps_live_program *program)
{
    if (ps_proc_is_dumping_core(ps_proc_live_thread(program->pid), &program->scratch))
        return true;
    const struct ps_threads *threads = &program->threads;
    for (size_t i = 0; i < threads->count; i++)
        if (threads->items[i].windows.teb)
            return ps_wine_is_debugged(&threads->wine, threads->space, &threads->items[i].windows);
    return false;
}
