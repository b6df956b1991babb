// Taking a copy of every thread of a process.
#include "threads.h"

#include "../contexts.h"
#include "../system.h"

#include "profstream/base/alloc.h"
#include "profstream/base/rank.h"

#include <errno.h>
#include <stdio.h>

enum {
    STOP_PATIENCE_US = 100000,
    NAME_BYTES = 16,
    NAME_TICKS = 128,       // between readings of a settled thread's name
    MOST_PROBES = 4,        // stops of a blocked thread in search of its TEB
    NEWBORN_US = 100000,    // for so long a thread under Wine may still get a TEB
    UNIX_TIDS = 1000000000, // added to the id of one that never does, to part it from Windows ids
};

struct ps_live_thread {
    uint32_t tid;
    int syscall; // the open /proc/PID/task/TID/syscall, or -1
    char name[NAME_BYTES];
    uint64_t born_us, age; // in ticks
    struct ps_wine_thread windows;
    uint32_t probes;
    uint64_t probed_sp;

    // Of the present tick.
    bool is_listed, is_awaited;
    uint64_t asked_us;
    bool is_end_guessed;
    struct ps_thread_state state;
    struct ps_buffer stack;
    uint64_t held_us; // not yet told of
};

static void free_thread(struct ps_live_thread *thread)
{
    ps_proc_close(thread->syscall);
    ps_buffer_free(&thread->stack);
}

void ps_threads_free(struct ps_threads *threads)
{
    for (size_t i = 0; i < threads->count; i++)
        free_thread(&threads->items[i]);
    free(threads->items);
    ps_buffer_free(&threads->line);
    ps_buffer_free(&threads->line_after);
}

static struct ps_live_thread *find_thread(const struct ps_threads *threads, pid_t tid)
{
    const size_t at = PS_RANK(threads->items, threads->count, tid, (uint32_t)tid);
    return at && threads->items[at - 1].tid == (uint32_t)tid ? &threads->items[at - 1] : NULL;
}

static struct ps_live_thread *add_thread(struct ps_threads *threads, pid_t tid)
{
    const size_t at = PS_RANK(threads->items, threads->count, tid, (uint32_t)tid);
    threads->items = ps_grow(threads->items, &threads->capacity, threads->count + 1, sizeof *threads->items);
    struct ps_live_thread *thread = &threads->items[at];
    memmove(thread + 1, thread, (threads->count++ - at) * sizeof *thread);
    char name[48];
    snprintf(name, sizeof name, "task/%d/syscall", tid);
    *thread = (struct ps_live_thread){
        .tid = (uint32_t)tid, .syscall = ps_proc_open(threads->pid, name), .born_us = ps_clock_us()};
    return thread;
}

static void list_threads(struct ps_threads *threads)
{
    for (size_t i = 0; i < threads->count; i++)
        threads->items[i].is_listed = false;
    rewinddir(threads->tasks);
    for (pid_t tid; (tid = ps_proc_next_id(threads->tasks));) {
        struct ps_live_thread *thread = find_thread(threads, tid);
        (thread ? thread : add_thread(threads, tid))->is_listed = true;
    }
    size_t kept = 0;
    for (size_t i = 0; i < threads->count; i++) {
        // The listing can skip a thread while another exits.
        struct ps_live_thread *thread = &threads->items[i];
        thread->is_listed = thread->is_listed || ps_proc_reread(thread->syscall, &threads->line).length > 0;
        if (thread->is_listed)
            threads->items[kept++] = *thread;
        else
            free_thread(thread);
    }
    threads->count = kept;
}

static uint64_t native_stack_end(const struct ps_threads *threads, uint64_t sp)
{
    const struct ps_mapping *mapping = ps_space_above(threads->space, sp);
    if (!mapping)
        return sp;
    return sp <= threads->stack_start && threads->stack_start < mapping->end ? threads->stack_start
                                                                             : mapping->end;
}

// Adds the stack from `sp` up to `end` to the thread's copy, and returns how many bytes that was.
static size_t read_stack(const struct ps_threads *threads, struct ps_live_thread *thread, uint64_t sp,
                         uint64_t end)
{
    const size_t size = (size_t)PS_MIN(end - sp, PS_MAX_STACK_BYTES);
    const size_t read =
        ps_memory_read(threads->space->memory, sp, ps_buffer_reserve(&thread->stack, size), size);
    thread->stack.length += read;
    thread->state.is_cut = end - sp > size;
    return read;
}

static void add_interrupted_stack(struct ps_threads *threads, struct ps_live_thread *thread)
{
    struct ps_stack_copy *copy = &thread->state.stack;
    const uint64_t sp = ps_interrupted_stack(ps_buffer_text(&thread->stack), copy->sp, threads->bits);
    if (!sp || !ps_space_at(threads->space, sp))
        return;
    copy->interrupted_sp = sp;
    copy->interrupted_length = read_stack(threads, thread, sp, native_stack_end(threads, sp));
}

static void copy_stack(struct ps_threads *threads, struct ps_live_thread *thread,
                       struct ps_thread_position position)
{
    const bool is_windows = ps_wine_locate(&threads->wine, threads->space, &thread->windows, &position);
    const struct ps_mapping *mapping = ps_space_at(threads->space, position.sp);
    thread->state.stack = (struct ps_stack_copy){
        .sp = position.sp, .fp = position.fp, .keeps_anonymous_code = mapping && !mapping->is_executable};
    thread->stack.length = 0;
    read_stack(threads, thread, position.sp,
               is_windows ? position.stack_end : native_stack_end(threads, position.sp));
    if (!is_windows && mapping)
        add_interrupted_stack(threads, thread);
    thread->is_end_guessed = !mapping;
    thread->state.is_sampled = true;
    thread->state.ip = position.ip;
    const struct ps_mapping *code = ps_space_at(threads->space, position.ip);
    threads->saw_unknown_address |= thread->is_end_guessed || !code || !code->is_executable;
}

// A blocked thread's line ends with its stack pointer and its IP. Any other reads `running`.
static bool parse_blocked(struct ps_text line, struct ps_thread_position *position)
{
    struct ps_text sp = {0}, ip = {0};
    line.length -= ps_text_ends(line, "\n");
    for (struct ps_text word; (word = ps_text_word(&line)).length > 0; ip = word)
        sp = ip;
    return ps_text_address(sp, &position->sp) && ps_text_address(ip, &position->ip);
}

// Only the registers lead to a thread's TEB, so under Wine even a blocked thread must stop once.
static bool wants_probe(const struct ps_threads *threads, const struct ps_live_thread *thread, uint64_t sp)
{
    return threads->wine.bits && !thread->windows.teb && thread->probed_sp != sp &&
           (thread->probes < MOST_PROBES || thread->tid == (uint32_t)threads->pid);
}

static void probe(const struct ps_threads *threads, struct ps_live_thread *thread,
                  const struct ps_registers *registers)
{
    ps_wine_identify(&threads->wine, threads->space, registers, thread->tid == (uint32_t)threads->pid,
                     &thread->windows);
    // A stack that is newer than our mappings proves nothing.
    if (ps_space_at(threads->space, registers->sp)) {
        thread->probes += registers->is_waiting;
        thread->probed_sp = registers->sp;
    }
}

// Returns false if the thread must be stopped instead.
static bool take_blocked(struct ps_threads *threads, struct ps_live_thread *thread)
{
    struct ps_thread_position position = {0};
    const struct ps_text line = ps_proc_reread(thread->syscall, &threads->line);
    if (!parse_blocked(line, &position))
        return false;
    // A main thread that has exited stays listed, with no stack, as do the kernel's workers.
    if (position.sp == 0 || position.ip == 0) {
        thread->is_listed = false;
        return true;
    }
    if (wants_probe(threads, thread, position.sp))
        return false;
    copy_stack(threads, thread, position);
    thread->state.is_waiting = true;
    thread->state.is_sampled = ps_text_equal(line, ps_proc_reread(thread->syscall, &threads->line_after));
    return thread->state.is_sampled;
}

static void release(struct ps_live_thread *thread, const struct ps_event *stop)
{
    // Once released, the thread may take our processor, so the clock is read first.
    const uint64_t now_us = ps_clock_us();
    ps_hold_release(stop);
    if (thread)
        thread->held_us += now_us - PS_MAX(thread->asked_us, stop->since_us);
}

void ps_threads_release_late(struct ps_threads *threads, const struct ps_event *event)
{
    if (!event->is_stop)
        return;
    ps_hold_inspect(event, &(struct ps_registers){0});
    release(find_thread(threads, event->tid), event);
}

static void take_stopped(struct ps_threads *threads, struct ps_live_thread *thread,
                         const struct ps_event *stop)
{
    struct ps_registers registers;
    if (ps_hold_inspect(stop, &registers)) {
        if (threads->wine.bits && !thread->windows.teb)
            probe(threads, thread, &registers);
        copy_stack(threads, thread,
                   (struct ps_thread_position){.ip = registers.ip, .sp = registers.sp, .fp = registers.fp});
        thread->state.is_waiting = registers.is_waiting;
    }
    release(thread, stop);
}

// Deals with each thread as it stops, so that none waits on another.
static void collect(struct ps_threads *threads, size_t awaited, uint64_t until_us)
{
    struct ps_event event;
    while (awaited > 0 && ps_children_next(threads->children, until_us, false, &event)) {
        struct ps_live_thread *thread = find_thread(threads, event.tid);
        if (!thread || !thread->is_awaited) {
            ps_threads_release_late(threads, &event);
            continue;
        }
        thread->is_awaited = false;
        awaited--;
        if (event.is_stop)
            take_stopped(threads, thread, &event);
        else
            thread->is_listed = false;
    }
}

static void request_stop(struct ps_threads *threads, struct ps_live_thread *thread)
{
    thread->asked_us = ps_clock_us();
    thread->is_awaited = ps_hold_request((pid_t)thread->tid);
    if (thread->is_awaited)
        threads->has_held = true;
    else if (errno == ESRCH)
        thread->is_listed = false;
    else
        threads->refusals++;
}

void ps_threads_take(struct ps_threads *threads)
{
    list_threads(threads);
    threads->saw_unknown_address = false;
    // Blocked threads come first, so that no running one is held while they are read.
    for (size_t i = 0; i < threads->count; i++) {
        struct ps_live_thread *thread = &threads->items[i];
        thread->state = (struct ps_thread_state){0};
        thread->is_awaited = !take_blocked(threads, thread);
    }
    size_t awaited = 0;
    for (size_t i = 0; i < threads->count; i++) {
        // It may have blocked since, and is better left alone then.
        struct ps_live_thread *thread = &threads->items[i];
        if (thread->is_awaited && take_blocked(threads, thread))
            thread->is_awaited = false;
        if (thread->is_awaited)
            request_stop(threads, thread);
        awaited += thread->is_awaited;
    }
    collect(threads, awaited, ps_clock_us() + STOP_PATIENCE_US);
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

uint32_t ps_threads_main_tid(const struct ps_threads *threads)
{
    const struct ps_live_thread *thread = find_thread(threads, threads->pid);
    const bool is_awaiting_teb = thread && thread->is_listed && threads->wine.bits && !thread->windows.teb;
    return thread && !is_awaiting_teb ? stream_tid(threads, thread) : 0;
}

// Threads name themselves early, so the name is read ever less often.
static void read_name(struct ps_threads *threads, struct ps_live_thread *thread)
{
    const uint64_t age = thread->age++;
    if ((age & (age - 1)) != 0 && age % NAME_TICKS != 0)
        return;
    const struct ps_text name = ps_proc_read((pid_t)thread->tid, "comm", &threads->line);
    if (name.length > 1)
        snprintf(thread->name, sizeof thread->name, "%.*s", (int)name.length - 1, name.bytes);
}

// The copy of a stack that lay in no known mapping may have run past its end.
static void trim_stack(const struct ps_threads *threads, struct ps_live_thread *thread)
{
    const uint64_t sp = thread->state.stack.sp, size = native_stack_end(threads, sp) - sp;
    thread->state.is_cut = thread->state.is_cut && size > thread->stack.length;
    thread->stack.length = (size_t)PS_MIN(thread->stack.length, size);
}

void ps_threads_tell(struct ps_threads *threads, struct ps_recording *recording)
{
    const struct ps_live_thread *main_thread = find_thread(threads, threads->pid);
    for (size_t i = 0; i < threads->count; i++) {
        struct ps_live_thread *thread = &threads->items[i];
        struct ps_thread_state *state = &thread->state;
        state->tid = stream_tid(threads, thread);
        if (!thread->is_listed || !state->tid)
            continue;
        if (state->is_sampled && thread->is_end_guessed && !thread->windows.teb)
            trim_stack(threads, thread);
        read_name(threads, thread);
        // A name that is only inherited tells nothing.
        const bool is_inherited =
            main_thread && thread != main_thread && strcmp(thread->name, main_thread->name) == 0;
        state->name = is_inherited ? NULL : thread->name;
        state->start = thread == main_thread ? threads->entry : 0;
        state->stack.bytes = ps_buffer_text(&thread->stack);
        state->held_us = thread->held_us;
        thread->held_us = 0;
        ps_recording_thread(recording, state);
    }
}
