// Keeping the table of a process's threads, and giving their copies to the recording.
#include "threads.h"

#include "../../system.h"
#include "../process/locks.h"

#include "profstream/base/alloc.h"
#include "profstream/base/rank.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    NAME_TICKS = 256,       // the most between two readings of a busy thread's name
    NEWBORN_US = 100000,    // for so long a thread under Wine may still get a TEB
    UNIX_TIDS = 1000000000, // added to the id of one that never does, to part it from Windows ids
};

void ps_threads_open(struct ps_threads *threads)
{
    threads->items = ps_grow(NULL, &threads->capacity, 1, sizeof *threads->items);
    struct ps_schedule own;
    const int schedstat = ps_proc_open(getpid(), "schedstat");
    threads->counts_turns = ps_schedule_read(schedstat, &own) && own.turns > 0;
    ps_proc_close(schedstat);
    threads->access = ps_perf_find_access();
    if (threads->access != PS_PERF_REFUSED)
        threads->activity = ps_activity_open(threads->process->pid);
    threads->staleness->is_notified = threads->activity != NULL;
}

static void free_thread(struct ps_threads *threads, struct ps_live_thread *thread)
{
    ps_thread_record_close(&thread->record);
    ps_tebs_release(&threads->tebs, thread->teb);
    ps_sampler_close(thread->sampler);
    ps_proc_close(thread->syscall);
    ps_proc_close(thread->schedstat);
    ps_buffer_free(&thread->now.stack);
    ps_buffer_free(&thread->late.stack);
}

void ps_threads_close(struct ps_threads *threads)
{
    for (size_t i = 0; i < threads->count; i++)
        free_thread(threads, &threads->items[i]);
    free(threads->items);
    ps_activity_close(threads->activity);
    ps_tebs_free(&threads->tebs);
    ps_buffer_free(&threads->scratch);
}

struct ps_live_thread *ps_threads_find(const struct ps_threads *threads, pid_t tid)
{
    const size_t at = PS_RANK(threads->items, threads->count, tid, (uint32_t)tid);
    return at && threads->items[at - 1].tid == (uint32_t)tid ? &threads->items[at - 1] : NULL;
}

int ps_threads_open_file(const struct ps_threads *threads, const struct ps_live_thread *thread,
                         const char *name)
{
    char path[48];
    snprintf(path, sizeof path, "%u/%s", thread->tid, name);
    return openat(dirfd(threads->tasks), path, O_RDONLY | O_CLOEXEC);
}

static struct ps_live_thread *add_thread(struct ps_threads *threads, pid_t tid)
{
    const size_t at = PS_RANK(threads->items, threads->count, tid, (uint32_t)tid);
    threads->items = ps_grow(threads->items, &threads->capacity, threads->count + 1, sizeof *threads->items);
    struct ps_live_thread *thread = &threads->items[at];
    memmove(thread + 1, thread, (threads->count++ - at) * sizeof *thread);
    *thread = (struct ps_live_thread){.tid = (uint32_t)tid, .syscall = -1, .born_us = ps_clock_us()};
    thread->schedstat = ps_threads_open_file(threads, thread, "schedstat");
    threads->staleness->has_new_thread |= threads->listings > 1;
    return thread;
}

// The listing can skip a thread while another exits.
static bool can_forget(const struct ps_threads *threads, const struct ps_live_thread *thread)
{
    return thread->listing != threads->listings && !thread->late.state.is_sampled &&
           (thread->phase == PS_THREAD_GONE || thread->phase == PS_THREAD_NEW);
}

void ps_threads_list(struct ps_threads *threads)
{
    // The folder has a link for each thread, besides the usual two.
    struct stat status;
    if (!threads->needs_listing && fstat(dirfd(threads->tasks), &status) == 0 &&
        status.st_nlink == threads->count + 2)
        return;
    threads->needs_listing = false;
    threads->listings++;
    rewinddir(threads->tasks);
    for (pid_t tid; (tid = ps_proc_next_id(threads->tasks));) {
        struct ps_live_thread *thread = ps_threads_find(threads, tid);
        (thread ? thread : add_thread(threads, tid))->listing = threads->listings;
    }
    size_t kept = 0;
    for (size_t i = 0; i < threads->count; i++) {
        if (can_forget(threads, &threads->items[i]))
            free_thread(threads, &threads->items[i]);
        else
            threads->items[kept++] = threads->items[i];
    }
    threads->count = kept;
}

// Ids and names

// Returns 0 for a thread that is too young to have its lasting id.
static uint32_t stream_tid(const struct ps_threads *threads, const struct ps_live_thread *thread)
{
    if (!threads->process->wine.bits)
        return thread->tid;
    if (thread->teb)
        return thread->windows_tid;
    return threads->tick_us < thread->born_us + NEWBORN_US ? 0 : UNIX_TIDS + thread->tid;
}

uint32_t ps_threads_stream_tid(const struct ps_threads *threads, pid_t tid)
{
    const struct ps_live_thread *thread = ps_threads_find(threads, tid);
    if (thread)
        return stream_tid(threads, thread);
    return threads->process->wine.bits ? 0 : (uint32_t)tid;
}

static uint32_t inner_tid(struct ps_threads *threads, struct ps_live_thread *thread)
{
    if (thread->inner_tid)
        return thread->inner_tid;
    uint64_t id = thread->tid;
    struct ps_text status = ps_proc_read((pid_t)thread->tid, "status", &threads->scratch);
    for (struct ps_text line; ps_text_split(&status, '\n', &line);)
        if (ps_text_skip(&line, "NSpid:"))
            while (ps_text_decimal(ps_text_word(&line), &id))
                continue;
    thread->inner_tid = (uint32_t)id;
    return thread->inner_tid;
}

struct ps_lock_wait ps_threads_find_lock(struct ps_threads *threads, const struct ps_live_thread *thread)
{
    const struct ps_process *process = threads->process;
    const struct ps_thread_copy *copy = &thread->now;
    struct ps_lock_wait wait = ps_mutex_wait(&process->space, ps_process_unix_bits(process), &thread->call);
    const bool is_mutex = wait.lock != 0;
    if (!is_mutex && copy->is_windows)
        wait = ps_critical_section_wait(&process->space, process->bits, thread->windows_tid, copy->state.ip,
                                        ps_buffer_text(&copy->stack));
    for (size_t i = 0; wait.lock && i < threads->count; i++) {
        struct ps_live_thread *owner = &threads->items[i];
        if (wait.owner == (is_mutex ? inner_tid(threads, owner) : owner->windows_tid))
            return (struct ps_lock_wait){wait.lock, stream_tid(threads, owner)};
    }
    return (struct ps_lock_wait){0};
}

// Threads name themselves early, so the name is read ever less often, and later only if the thread has run.
static void read_name(struct ps_threads *threads, struct ps_live_thread *thread)
{
    const uint64_t age = thread->age++;
    const bool is_due = age < NAME_TICKS
                            ? age >= 2 * thread->named_age
                            : age >= thread->named_age + NAME_TICKS && thread->ran_us == threads->tick_us;
    // Many threads that start during the recording never see a second tick.
    if (!is_due || (age == 0 && threads->listings > 1))
        return;
    thread->named_age = age;
    const int comm = ps_threads_open_file(threads, thread, "comm");
    const struct ps_text name = ps_proc_reread(comm, &threads->scratch);
    ps_proc_close(comm);
    if (name.length > 1)
        snprintf(thread->name, sizeof thread->name, "%.*s", (int)name.length - 1, name.bytes);
}

// Emitting

static struct ps_thread_state *finish(struct ps_threads *threads, struct ps_live_thread *thread,
                                      struct ps_thread_copy *copy)
{
    struct ps_thread_state *state = &copy->state;
    state->tid = stream_tid(threads, thread);
    state->held_us = 0;
    if (!state->is_sampled)
        return state;
    ps_thread_copy_finish(copy, threads->process);
    state->is_doubtful = copy->is_inexact || ps_staleness_affects(threads->staleness, threads->process, copy);
    return state;
}

void ps_threads_emit_late(struct ps_threads *threads, struct ps_recording *recording, bool all)
{
    for (size_t i = 0; i < threads->count; i++) {
        struct ps_live_thread *thread = &threads->items[i];
        if (!thread->late.state.is_sampled || (!all && thread->late.is_end_guessed))
            continue;
        struct ps_thread_state *state = finish(threads, thread, &thread->late);
        if (!all && state->is_doubtful)
            continue;
        state->held_us = thread->lost_us;
        thread->lost_us = 0;
        ps_recording_late_thread(recording, &thread->record, state);
        state->is_sampled = false;
    }
}

void ps_threads_emit(struct ps_threads *threads, struct ps_recording *recording)
{
    ps_threads_emit_late(threads, recording, true);
    const struct ps_live_thread *main_thread = ps_threads_find(threads, threads->process->pid);
    for (size_t i = 0; i < threads->count; i++) {
        struct ps_live_thread *thread = &threads->items[i];
        struct ps_thread_state *state = finish(threads, thread, &thread->now);
        if (thread->phase == PS_THREAD_GONE || !state->tid) {
            ps_thread_record_close(&thread->record);
            continue;
        }
        // An answer that came within this tick also stands for the earlier ticks of its request.
        if (state->is_sampled && thread->phase == PS_THREAD_ACTIVE)
            ps_recording_late_thread(recording, &thread->record, state);
        if (thread->phase != PS_THREAD_NEW)
            read_name(threads, thread);
        // A name that is only inherited tells nothing.
        const bool is_inherited =
            main_thread && thread != main_thread && strcmp(thread->name, main_thread->name) == 0;
        state->name = is_inherited || !thread->name[0] ? NULL : thread->name;
        state->start = thread == main_thread ? threads->process->entry : 0;
        state->is_late = thread->phase == PS_THREAD_REQUESTED;
        state->is_refused = thread->phase == PS_THREAD_REFUSED;
        state->held_us = thread->lost_us;
        thread->lost_us = 0;
        ps_recording_thread(recording, &thread->record, state);
    }
}
