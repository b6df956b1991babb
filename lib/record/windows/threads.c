// Following a process's threads, and sampling each.
#include "threads.h"

#include "../system.h"
#include "process.h"

#include "profstream/base/alloc.h"

// Most threads are named just after they start, so the name is asked for often at first.
enum { FIRST_NAME_GAP_US = 10000, LONGEST_NAME_GAP_US = 1000000 };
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
    HANDLE handle;
    bool may_sample;
    uint32_t tid;
    uintptr_t teb, start;
    uintptr_t stack_limit, stack_base;
    char *name;
    uint64_t name_due_us, name_gap_us;
};

static void let_go(struct ps_followed *thread)
{
    CloseHandle(thread->handle);
    free(thread->name);
}

void ps_threads_free(struct ps_threads *threads)
{
    for (size_t i = 0; i < threads->count; i++)
        let_go(&threads->threads[i]);
    if (threads->newest)
        CloseHandle(threads->newest);
    free(threads->threads);
    free(threads->stack);
}

static void follow(struct ps_threads *threads, uint32_t tid)
{
    HANDLE handle = OpenThread(TO_SAMPLE, FALSE, tid);
    const struct ps_followed thread = {.handle = handle ? handle : OpenThread(TO_LIST, FALSE, tid),
                                       .may_sample = handle != NULL,
                                       .tid = tid,
                                       .name_gap_us = FIRST_NAME_GAP_US};
    if (!thread.handle)
        return;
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
    return threads->count ? threads->threads[0].tid : 0;
}

// Under Wine a thread is listed a moment before it has a TEB or an entry point.
static bool has_started(struct ps_followed *thread)
{
    struct thread_basics basics;
    if (thread->teb || !thread->may_sample)
        return true;
    if (NT_SUCCESS(
            NtQueryInformationThread(thread->handle, ThreadBasicInformation, &basics, sizeof basics, NULL)))
        thread->teb = basics.teb;
    NtQueryInformationThread(thread->handle, ThreadQuerySetWin32StartAddress, &thread->start,
                             sizeof thread->start, NULL);
    return thread->teb != 0;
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
    if (!describe || FAILED(describe(thread->handle, &name)))
        return;
    free(thread->name);
    thread->name = ps_win32_utf8(name);
    LocalFree(name);
}

static bool is_on_stack(const struct ps_followed *thread, uintptr_t sp)
{
    return sp >= thread->stack_limit && sp < thread->stack_base;
}

struct span {
    uintptr_t start, end;
};

// A function moves the stack pointer before it touches its frame, so that may point into the guard page, or
// into the reserved pages below it. Nothing is there yet, and a guard page that is touched stops guarding.
static struct span find_readable(HANDLE process, uintptr_t sp)
{
    enum { MOST_REGIONS = 3 };
    const void *allocation = NULL;
    uintptr_t start = sp;
    for (int i = 0; i < MOST_REGIONS; i++) {
        MEMORY_BASIC_INFORMATION region;
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the address is another process's
        if (!VirtualQueryEx(process, (const void *)start, &region, sizeof region) ||
            (i > 0 && region.AllocationBase != allocation))
            break;
        const uintptr_t end = (uintptr_t)region.BaseAddress + region.RegionSize;
        if (region.State == MEM_COMMIT && !(region.Protect & (PAGE_GUARD | PAGE_NOACCESS)))
            return (struct span){start, end};
        allocation = region.AllocationBase;
        start = end;
    }
    return (struct span){sp, sp};
}

// The TEB's bounds change as the stack grows and as fibers switch, and a stack of the program's own has none.
static struct span find_stack(HANDLE process, struct ps_followed *thread, uintptr_t sp)
{
    NT_TIB block;
    if (!is_on_stack(thread, sp) && ps_win32_read(process, thread->teb, &block, sizeof block)) {
        thread->stack_limit = (uintptr_t)block.StackLimit;
        thread->stack_base = (uintptr_t)block.StackBase;
    }
    return is_on_stack(thread, sp) ? (struct span){sp, thread->stack_base} : find_readable(process, sp);
}

static void copy_held(const struct ps_threads *threads, struct ps_followed *thread,
                      struct ps_thread_state *state)
{
    CONTEXT context = {.ContextFlags = CONTEXT_CONTROL | CONTEXT_INTEGER};
    if (!GetThreadContext(thread->handle, &context))
        return;
#ifdef _WIN64
    const uintptr_t ip = context.Rip, sp = context.Rsp, fp = context.Rbp;
#else
    const uintptr_t ip = context.Eip, sp = context.Esp, fp = context.Ebp;
#endif
    const struct span stack = find_stack(threads->process, thread, sp);
    const size_t length = PS_MIN(stack.end - sp, PS_MAX_STACK_BYTES),
                 untouched = PS_MIN(stack.start - sp, length);
    state->ip = ip;
    state->is_cut = length < stack.end - sp;
    state->stack = (struct ps_stack_copy){{threads->stack, length}, .sp = sp, .fp = fp};
    memset(threads->stack, 0, untouched);
    state->is_sampled =
        ps_win32_read(threads->process, stack.start, threads->stack + untouched, length - untouched);
    if (!state->is_sampled)
        thread->stack_base = 0;
}

// Nothing between the suspension and the resumption allocates, writes or waits for the reader.
static void hold(const struct ps_threads *threads, struct ps_followed *thread, struct ps_thread_state *state)
{
    const uint64_t start_us = ps_clock_us();
    const DWORD earlier_suspensions = SuspendThread(thread->handle);
    if (earlier_suspensions == (DWORD)-1)
        return;
    copy_held(threads, thread, state);
    state->is_waiting = earlier_suspensions > 0;
    ResumeThread(thread->handle);
    state->held_us = ps_clock_us() - start_us;
}

size_t ps_threads_sample(struct ps_threads *threads, const struct ps_waits *waits,
                         struct ps_recording *recording)
{
    if (!threads->stack)
        threads->stack = ps_alloc(PS_MAX_STACK_BYTES, 1);
    size_t kept = 0, sampled = 0;
    for (size_t i = 0; i < threads->count; i++) {
        struct ps_followed *thread = &threads->threads[i];
        const bool is_started = has_started(thread);
        struct ps_thread_state state = {
            .tid = thread->tid, .start = thread->start, .is_refused = !thread->may_sample};
        if (is_started && thread->may_sample)
            hold(threads, thread, &state);
        if (!state.is_sampled && ps_process_has_ended(thread->handle)) {
            let_go(thread);
            continue;
        }
        refresh_name(thread);
        state.name = thread->name;
        state.is_waiting = state.is_sampled && (state.is_waiting || ps_waits_hold(waits, &state));
        if (is_started)
            ps_recording_thread(recording, &state);
        sampled += state.is_sampled;
        threads->threads[kept++] = *thread;
    }
    threads->count = kept;
    return sampled;
}
