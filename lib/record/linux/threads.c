// Keeping the list of a process's threads, and telling the recording of them. take.c samples them.
#include "live_thread.h"

#include "../system.h"

#include "profstream/base/alloc.h"
#include "profstream/base/rank.h"

#include <fcntl.h>
#include <stdio.h>

enum {
    MOST_CHANGES = 64,      // threads that are asked for their changes; each locks memory
    FLEETING_US = 10000,    // a thread that ends sooner is not worth asking
    NAME_TICKS = 128,       // between readings of a settled thread's name
    NEWBORN_US = 100000,    // for so long a thread under Wine may still get a TEB
    UNIX_TIDS = 1000000000, // added to the id of one that never does, to part it from Windows ids
};

void ps_live_thread_set_request(struct ps_threads *threads, struct ps_live_thread *thread,
                                enum ps_request request)
{
    threads->asked_count -= thread->request != PS_REQUEST_NONE;
    threads->owed_stops -= thread->request == PS_REQUEST_STOP;
    thread->request = request;
    threads->asked_count += request != PS_REQUEST_NONE;
    threads->owed_stops += request == PS_REQUEST_STOP;
}

void ps_live_thread_set_fragile(struct ps_threads *threads, struct ps_live_thread *thread)
{
    threads->fragile_count += !thread->is_fragile;
    thread->is_fragile = true;
}

static void free_thread(struct ps_threads *threads, struct ps_live_thread *thread)
{
    threads->has_mapped_code |= ps_changes_read(&thread->changes) == PS_CHANGE_CODE;
    ps_live_thread_set_request(threads, thread, PS_REQUEST_NONE);
    ps_snapshot_close(thread->snapshot);
    threads->timer_count -= thread->timer != NULL;
    threads->changes_count -= ps_changes_are_open(&thread->changes);
    ps_changes_close(&thread->changes);
    ps_timer_close(thread->timer);
    ps_proc_close(thread->syscall);
    ps_proc_close(thread->schedstat);
    ps_buffer_free(&thread->now.stack);
    ps_buffer_free(&thread->late.stack);
}

void ps_threads_free(struct ps_threads *threads)
{
    for (size_t i = 0; i < threads->count; i++)
        free_thread(threads, &threads->items[i]);
    free(threads->items);
    ps_proc_close(threads->status);
    ps_buffer_free(&threads->line);
    ps_buffer_free(&threads->line_after);
    ps_buffer_free(&threads->scratch);
}

struct ps_live_thread *ps_threads_find(const struct ps_threads *threads, pid_t tid)
{
    const size_t at = PS_RANK(threads->items, threads->count, tid, (uint32_t)tid);
    return at && threads->items[at - 1].tid == (uint32_t)tid ? &threads->items[at - 1] : NULL;
}

int ps_live_thread_open(const struct ps_threads *threads, const struct ps_live_thread *thread,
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
    thread->schedstat = ps_live_thread_open(threads, thread, "schedstat");
    return thread;
}

void ps_threads_list(struct ps_threads *threads)
{
    for (size_t i = 0; i < threads->count; i++)
        threads->items[i].is_listed = false;
    rewinddir(threads->tasks);
    for (pid_t tid; (tid = ps_proc_next_id(threads->tasks));) {
        struct ps_live_thread *thread = ps_threads_find(threads, tid);
        (thread ? thread : add_thread(threads, tid))->is_listed = true;
    }
    size_t kept = 0;
    for (size_t i = 0; i < threads->count; i++) {
        // The listing can skip a thread while another exits.
        struct ps_live_thread *thread = &threads->items[i];
        const int file = thread->has_run ? thread->syscall : thread->schedstat;
        thread->is_listed =
            thread->is_listed || (file >= 0 && ps_proc_reread(file, &threads->line).length > 0);
        if (thread->is_listed || thread->late.state.is_sampled)
            threads->items[kept++] = *thread;
        else
            free_thread(threads, thread);
    }
    threads->count = kept;
}

enum ps_code_news ps_threads_code_news(struct ps_threads *threads)
{
    const uint64_t now_us = ps_clock_us();
    bool has_mapped = threads->has_mapped_code, is_known = true;
    threads->has_mapped_code = false;
    for (size_t i = 0; i < threads->count; i++) {
        struct ps_live_thread *thread = &threads->items[i];
        if (ps_changes_are_open(&thread->changes)) {
            has_mapped |= ps_changes_read(&thread->changes) == PS_CHANGE_CODE;
        } else if (thread->is_listed && (!threads->has_told || now_us - thread->born_us >= FLEETING_US)) {
            thread->lacks_changes = thread->lacks_changes || threads->changes_count == MOST_CHANGES ||
                                    !ps_changes_open(&thread->changes, (pid_t)thread->tid, false);
            threads->changes_count += !thread->lacks_changes;
            is_known &= !thread->lacks_changes;
            // What it did until now is not told.
            has_mapped |= !thread->lacks_changes;
        }
    }
    if (has_mapped)
        return PS_CODE_MAPPED;
    return is_known ? PS_CODE_SAME : PS_CODE_UNKNOWN;
}

// Returns 0 for a thread that is too young to have its lasting id.
static uint32_t stream_tid(const struct ps_threads *threads, const struct ps_live_thread *thread)
{
    if (!threads->wine.bits)
        return thread->tid;
    if (thread->windows.teb)
        return thread->windows.tid;
    return ps_clock_us() - thread->born_us < NEWBORN_US ? 0 : UNIX_TIDS + thread->tid;
}

uint32_t ps_threads_stream_tid(const struct ps_threads *threads, pid_t tid)
{
    const struct ps_live_thread *thread = ps_threads_find(threads, tid);
    if (thread)
        return stream_tid(threads, thread);
    return threads->wine.bits ? 0 : (uint32_t)tid;
}

uint32_t ps_threads_main_tid(const struct ps_threads *threads)
{
    const struct ps_live_thread *thread = ps_threads_find(threads, threads->pid);
    const bool is_awaiting_teb = thread && thread->is_listed && threads->wine.bits && !thread->windows.teb;
    return thread && !is_awaiting_teb ? stream_tid(threads, thread) : 0;
}

// Threads name themselves early, so the name is read ever less often.
static void read_name(struct ps_threads *threads, struct ps_live_thread *thread)
{
    const uint64_t age = thread->age++;
    // Many threads that start during the recording never see a second tick.
    if (age == 0 && threads->has_told)
        return;
    if ((age & (age - 1)) != 0 && age % NAME_TICKS != 0)
        return;
    const int comm = ps_live_thread_open(threads, thread, "comm");
    const struct ps_text name = ps_proc_reread(comm, &threads->line);
    ps_proc_close(comm);
    if (name.length > 1)
        snprintf(thread->name, sizeof thread->name, "%.*s", (int)name.length - 1, name.bytes);
}

void ps_threads_tell_late(struct ps_threads *threads, struct ps_recording *recording)
{
    for (size_t i = 0; i < threads->count; i++) {
        struct ps_live_thread *thread = &threads->items[i];
        if (!thread->late.state.is_sampled)
            continue;
        ps_thread_copy_finish(&thread->late, threads);
        thread->late.state.tid = stream_tid(threads, thread);
        thread->late.state.held_us = thread->held_us;
        thread->held_us = 0;
        ps_recording_late_thread(recording, &thread->late.state);
        thread->late.state.is_sampled = false;
    }
}

void ps_threads_tell(struct ps_threads *threads, struct ps_recording *recording)
{
    ps_threads_tell_late(threads, recording);
    threads->saw_unknown_address = false;
    const struct ps_live_thread *main_thread = ps_threads_find(threads, threads->pid);
    for (size_t i = 0; i < threads->count; i++) {
        struct ps_live_thread *thread = &threads->items[i];
        struct ps_thread_state *state = &thread->now.state;
        state->tid = stream_tid(threads, thread);
        if (!thread->is_listed || !state->tid)
            continue;
        ps_thread_copy_finish(&thread->now, threads);
        if (thread->is_answered && state->is_sampled)
            ps_recording_late_thread(recording, state);
        if (thread->has_run)
            read_name(threads, thread);
        // A name that is only inherited tells nothing.
        const bool is_inherited =
            main_thread && thread != main_thread && strcmp(thread->name, main_thread->name) == 0;
        state->name = is_inherited || !thread->name[0] ? NULL : thread->name;
        state->start = thread == main_thread ? threads->entry : 0;
        state->is_late = thread->request && !state->is_sampled;
        state->is_refused = thread->is_refused;
        state->held_us = thread->held_us;
        thread->held_us = 0;
        ps_recording_thread(recording, state);
    }
    threads->has_told = true;
}
