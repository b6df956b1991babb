// Following a process's threads, and sampling each.
#include "threads.h"

#include "../system.h"
#include "process.h"
#include "stack.h"

#include "profstream/base/alloc.h"

// Most threads are named just after they start, so the name is read often at first.
enum { FIRST_NAME_GAP_US = 10000, LONGEST_NAME_GAP_US = 1000000 };
// Some tens of microseconds: enough for a waiting thread to be suspended and resumed, or to begin a new wait.
enum { FEW_CYCLES = 200000 };
enum { TO_LIST = SYNCHRONIZE | THREAD_QUERY_LIMITED_INFORMATION };
enum { TO_SAMPLE = TO_LIST | THREAD_QUERY_INFORMATION | THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT };

// Unlike a Toolhelp snapshot, this looks at one process only, and goes on from where it was.
NTSTATUS NTAPI NtGetNextThread(HANDLE process, HANDLE last, ACCESS_MASK access, ULONG attributes, ULONG flags,
                               HANDLE *next);

struct thread_basics {
    NTSTATUS exit_status;
    uintptr_t teb, process_id, thread_id, affinity;
    LONG priority, base_priority;
};

struct ps_followed {
    struct ps_thread_record record;
    struct ps_suspension suspension;
    bool may_sample;
    uintptr_t start;
    struct ps_stack_bounds bounds;
    char *name;
    uint64_t name_due_us, name_gap_us;

    uint64_t cycles;             // that it had used by the last tick, or 0 if that is unknown
    bool was_suspended;          // at the last tick
    struct ps_thread_state wait; // its last sample, if that was in a wait; otherwise zeroed
    struct ps_buffer wait_stack;
};

static void close_thread(struct ps_followed *thread)
{
    ps_thread_record_close(&thread->record);
    ps_suspension_close(&thread->suspension);
    CloseHandle(thread->suspension.thread);
    free(thread->name);
    ps_buffer_free(&thread->wait_stack);
}

void ps_threads_free(struct ps_threads *threads)
{
    for (size_t i = 0; i < threads->count; i++)
        close_thread(&threads->threads[i]);
    if (threads->newest)
        CloseHandle(threads->newest);
    free(threads->threads);
    free(threads->stack);
}

static void follow(struct ps_threads *threads, uint32_t tid)
{
    HANDLE full = OpenThread(TO_SAMPLE, FALSE, tid), handle = full ? full : OpenThread(TO_LIST, FALSE, tid);
    if (!handle)
        return;
    const struct ps_followed thread = {.suspension = ps_suspension_open(handle, tid, threads->watchdog),
                                       .may_sample = full != NULL,
                                       .name_gap_us = FIRST_NAME_GAP_US};
    threads->threads = ps_grow(threads->threads, &threads->capacity, threads->count + 1, sizeof thread);
    threads->threads[threads->count++] = thread;
}

uint32_t ps_threads_refresh(struct ps_threads *threads)
{
    for (HANDLE next; NT_SUCCESS(NtGetNextThread(threads->process, threads->newest, TO_LIST, 0, 0, &next));) {
        if (threads->newest)
            CloseHandle(threads->newest);
        threads->newest = next;
        if (!ps_process_has_ended(next))
            follow(threads, GetThreadId(next));
    }
    return threads->count ? threads->threads[0].suspension.tid : 0;
}

// Under Wine a thread is listed a moment before it has a TEB or an entry point.
static bool has_started(struct ps_followed *thread)
{
    struct thread_basics basics;
    if (thread->bounds.teb || !thread->may_sample)
        return true;
    if (NT_SUCCESS(NtQueryInformationThread(thread->suspension.thread, ThreadBasicInformation, &basics,
                                            sizeof basics, NULL)))
        thread->bounds.teb = basics.teb;
    NtQueryInformationThread(thread->suspension.thread, ThreadQuerySetWin32StartAddress, &thread->start,
                             sizeof thread->start, NULL);
    return thread->bounds.teb != 0;
}

static void refresh_name(struct ps_followed *thread)
{
    typedef HRESULT WINAPI describer(HANDLE, wchar_t **);
    const uint64_t now_us = ps_clock_us();
    if (now_us < thread->name_due_us)
        return;
    thread->name_due_us = now_us + thread->name_gap_us;
    thread->name_gap_us = PS_MIN(thread->name_gap_us * 2, LONGEST_NAME_GAP_US);
    describer *describe = (describer *)ps_win32_find(L"kernelbase", "GetThreadDescription");
    wchar_t *name = NULL;
    if (!describe || FAILED(describe(thread->suspension.thread, &name)))
        return;
    free(thread->name);
    thread->name = ps_win32_utf8(name);
    LocalFree(name);
}

// Returns 0 under Wine, which does not count them.
static uint64_t read_cycles(const struct ps_followed *thread)
{
    typedef BOOL WINAPI counter(HANDLE, ULONG64 *);
    static counter *count;
    if (!count)
        count = (counter *)ps_win32_find(L"kernel32", "QueryThreadCycleTime");
    ULONG64 cycles = 0;
    return count && count(thread->suspension.thread, &cycles) ? cycles : 0;
}

// Our own suspension makes a waiting thread run a little, so its cycles alone cannot show that it is where it
// was. Nor can its stack alone, since a loop may need none.
static bool is_in_same_wait(const struct ps_threads *threads, const struct ps_followed *thread,
                            uint64_t cycles)
{
    const struct ps_stack_copy *stack = &thread->wait.stack;
    return thread->wait.is_sampled && !ps_process_has_ended(thread->suspension.thread) &&
           cycles - thread->cycles < FEW_CYCLES &&
           ps_win32_read(threads->process, stack->sp, threads->stack, stack->bytes.length) &&
           memcmp(threads->stack, stack->bytes.bytes, stack->bytes.length) == 0;
}

static void remember_wait(struct ps_threads *threads, struct ps_followed *thread,
                          struct ps_thread_state *state)
{
    state->serial = ++threads->serial;
    thread->wait_stack.length = 0;
    ps_buffer_add(&thread->wait_stack, state->stack.bytes);
    thread->wait = *state;
    thread->wait.stack.bytes = ps_buffer_text(&thread->wait_stack);
    thread->wait.held_us = 0;
}

// Only the process's memory is read while the thread is suspended.
static void suspend_and_copy(struct ps_threads *threads, struct ps_followed *thread, struct ps_loader *loader,
                             struct ps_thread_state *state)
{
    const uint64_t start_us = ps_clock_us();
    if (!ps_suspension_begin(&thread->suspension))
        return;
    state->is_sampled =
        ps_stack_copy(threads->process, thread->suspension.thread, &thread->bounds, threads->stack, state);
    const bool has_same_end = ps_loader_has_same_end(loader);
    ps_suspension_end(&thread->suspension);
    state->held_us = ps_clock_us() - start_us;
    if (!state->is_sampled)
        return;
    state->is_doubtful = !ps_loader_confirms(loader, state, has_same_end);
    const bool is_in_wait = ps_waits_include(&loader->waits, state);
    state->is_waiting = is_in_wait || thread->suspension.own_count > 0;
    if (is_in_wait && thread->cycles && !state->is_doubtful && state->stack.bytes.length > 0)
        remember_wait(threads, thread, state);
}

static void sample_thread(struct ps_threads *threads, struct ps_followed *thread, struct ps_loader *loader,
                          struct ps_thread_state *state)
{
    const uint64_t cycles = read_cycles(thread);
    const bool has_run = thread->cycles && cycles > thread->cycles + (thread->was_suspended ? FEW_CYCLES : 0);
    const bool is_same = is_in_same_wait(threads, thread, cycles);
    thread->cycles = cycles;
    thread->was_suspended = !is_same;
    if (is_same) {
        *state = thread->wait;
    } else {
        thread->wait = (struct ps_thread_state){0};
        suspend_and_copy(threads, thread, loader, state);
    }
    state->has_run = has_run;
}

size_t ps_threads_sample(struct ps_threads *threads, struct ps_loader *loader, struct ps_recording *recording)
{
    if (!threads->stack)
        threads->stack = ps_alloc(PS_MAX_STACK_BYTES, 1);
    size_t kept = 0, sampled = 0;
    for (size_t i = 0; i < threads->count; i++) {
        struct ps_followed *thread = &threads->threads[i];
        const bool is_started = has_started(thread);
        struct ps_thread_state state = {
            .tid = thread->suspension.tid, .start = thread->start, .is_refused = !thread->may_sample};
        if (is_started && thread->may_sample)
            sample_thread(threads, thread, loader, &state);
        if (!state.is_sampled && ps_process_has_ended(thread->suspension.thread)) {
            close_thread(thread);
            continue;
        }
        refresh_name(thread);
        state.name = thread->name;
        if (is_started)
            ps_recording_thread(recording, &thread->record, &state);
        sampled += state.is_sampled;
        threads->threads[kept++] = *thread;
    }
    threads->count = kept;
    return sampled;
}
