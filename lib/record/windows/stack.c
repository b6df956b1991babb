// Copying the registers and the stack of a thread that is suspended.
#include "stack.h"

#include "profstream/base/alloc.h"

enum { LONGEST_QUERY_MS = 1000 };

struct query {
    HANDLE process, answered;
    const void *address;
    MEMORY_BASIC_INFORMATION region;
    bool ok;
};

static DWORD WINAPI answer(void *context)
{
    struct query *query = context;
    query->ok = VirtualQueryEx(query->process, query->address, &query->region, sizeof query->region) != 0;
    SetEvent(query->answered);
    return 0;
}

// Wine has a thread of the process itself answer, and waits for ever if that thread dies first. So there
// another thread of ours does the waiting. If it is abandoned, it keeps the query.
static bool query_region(HANDLE process, uintptr_t address, MEMORY_BASIC_INFORMATION *region)
{
    const void *pointer = (const void *)address; // NOLINT(performance-no-int-to-ptr): it is another process's
    if (!ps_win32_is_wine())
        return VirtualQueryEx(process, pointer, region, sizeof *region) != 0;
    struct query *query = ps_alloc(1, sizeof *query);
    *query = (struct query){process, CreateEventW(NULL, TRUE, FALSE, NULL), .address = pointer};
    const HANDLE ends[] = {query->answered, process};
    if (QueueUserWorkItem(answer, query, WT_EXECUTELONGFUNCTION) &&
        WaitForMultipleObjects(PS_COUNT(ends), ends, FALSE, LONGEST_QUERY_MS) != WAIT_OBJECT_0)
        return false;
    const bool ok = query->ok;
    *region = query->region;
    CloseHandle(query->answered);
    free(query);
    return ok;
}

static bool is_on_stack(const struct ps_stack_bounds *bounds, uintptr_t sp)
{
    return sp >= bounds->limit && sp < bounds->base;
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
        if (!query_region(process, start, &region) || (i > 0 && region.AllocationBase != allocation))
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
static struct span find_stack(HANDLE process, struct ps_stack_bounds *bounds, uintptr_t sp)
{
    NT_TIB block;
    if (!is_on_stack(bounds, sp) && ps_win32_read(process, bounds->teb, &block, sizeof block)) {
        bounds->limit = (uintptr_t)block.StackLimit;
        bounds->base = (uintptr_t)block.StackBase;
    }
    return is_on_stack(bounds, sp) ? (struct span){sp, bounds->base} : find_readable(process, sp);
}

bool ps_stack_copy(HANDLE process, HANDLE thread, struct ps_stack_bounds *bounds, char *room,
                   struct ps_thread_state *state)
{
    CONTEXT context = {.ContextFlags = CONTEXT_CONTROL | CONTEXT_INTEGER};
    if (!GetThreadContext(thread, &context))
        return false;
#ifdef _WIN64
    const uintptr_t ip = context.Rip, sp = context.Rsp, fp = context.Rbp;
#else
    const uintptr_t ip = context.Eip, sp = context.Esp, fp = context.Ebp;
#endif
    const struct span stack = find_stack(process, bounds, sp);
    const size_t length = PS_MIN(stack.end - sp, PS_MAX_STACK_BYTES),
                 untouched = PS_MIN(stack.start - sp, length);
    state->ip = ip;
    state->is_cut = length < stack.end - sp;
    state->stack = (struct ps_stack_copy){{room, length}, .sp = sp, .fp = fp};
    memset(room, 0, untouched);
    if (ps_win32_read(process, stack.start, room + untouched, length - untouched))
        return true;
    bounds->base = 0;
    return false;
}
