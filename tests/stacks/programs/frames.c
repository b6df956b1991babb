// Frames that are hard to unwind on any system: stale, of varying size, called back, hooked or never left.
#define _GNU_SOURCE // NOLINT: for MAP_ANONYMOUS
#include "kinds.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#ifdef _WIN32
#include <windows.h>
#else
#include <sys/mman.h>
#include <unistd.h>
#endif

typedef void job(void);

// The frames of an earlier job stay in the later one's buffer, and could have led to the same leaf.
LEAF(after_stale, "main;run_job;roomy_job;run_job")

FUNCTION void run_job(job *work)
{
    work();
    sink++;
}

FUNCTION void nothing(void)
{
}

FUNCTION void nested_job(void)
{
    static int depth;
    run_job(++depth < 20 ? nested_job : nothing);
    sink++;
}

FUNCTION void roomy_job(void)
{
    char room[2000];
    __asm__ volatile("" : : "r"(room) : "memory");
    run_job(after_stale);
    sink++;
}

LEAF(after_alloca, "main;with_alloca;with_alignment")

FUNCTION void with_alignment(job *work)
{
    _Alignas(256) char room[256];
    __asm__ volatile("" : : "r"(room) : "memory");
    work();
    sink++;
}

FUNCTION void with_alloca(size_t size, void (*inner)(job *))
{
    __asm__ volatile("" : : "r"(__builtin_alloca(size)) : "memory");
    inner(after_alloca);
    sink++;
}

LEAF(after_callback, "main;sorts;compare")

FUNCTION int compare(const void *a, const void *b)
{
    after_callback();
    return *(const int *)a - *(const int *)b;
}

FUNCTION void sorts(void)
{
    int items[] = {2, 1};
    qsort(items, 2, sizeof *items, compare);
    sink++;
}

// The hook reaches the original through a trampoline in no module, which calls it and so has a frame.
LEAF(after_hook, "main;loads;hook;hooked")

static job *original;

FUNCTION __attribute__((patchable_function_entry(5))) void hooked(void)
{
    after_hook();
    sink++;
}

FUNCTION void hook(void)
{
    original();
    sink++;
}

FUNCTION void loads(void)
{
    hooked();
    sink++;
}

// The recorder reads the mappings anew when the protection of code changes, so that comes last.
static uint8_t *make_writable_code(uint8_t *patched)
{
#ifdef _WIN32
    DWORD before = 0;
    uint8_t *code = VirtualAlloc(NULL, 4096, MEM_COMMIT, PAGE_EXECUTE_READWRITE);
    VirtualProtect(patched, 5, PAGE_EXECUTE_READWRITE, &before);
    Sleep(300);
#else
    const int all = PROT_READ | PROT_WRITE | PROT_EXEC;
    const size_t into_page = (uintptr_t)patched % 4096;
    uint8_t *code = mmap(NULL, 4096, all, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(patched - into_page, into_page + 5, all);
    usleep(300000);
#endif
    return code;
}

FUNCTION void install_hook(void)
{
    // sub esp, N; mov eax, target; call eax; add esp, N; ret
    const char *code = sizeof(void *) == 8 ? "\x48\x83\xec\x28\x48\xb8TARGET..\xff\xd0\x48\x83\xc4\x28\xc3"
                                           : "\x90\x83\xec\x2c\x90\xb8TARG\xff\xd0\x90\x83\xc4\x2c\xc3";
    uint8_t *start = (uint8_t *)hooked, *rest = start + 5, *trampoline = make_writable_code(start);
    memcpy(trampoline, code, 13 + sizeof rest);
    memcpy(trampoline + 6, &rest, sizeof rest);
    original = (job *)trampoline;
    const int32_t distance = (int32_t)((uint8_t *)hook - rest);
    start[0] = 0xe9;
    memcpy(start + 1, &distance, sizeof distance);
}

// Built with -Os, the return address in `quits` is the first byte of `jumped_to`, which nothing calls.
LEAF(after_tail_call, "main;jumped_to")
LEAF(after_no_return, "main;quits;dies")

FUNCTION _Noreturn void dies(void)
{
    after_no_return();
    exit(0);
}

FUNCTION _Noreturn void quits(void)
{
    sink++;
    dies();
}

FUNCTION void jumped_to(void)
{
    after_tail_call();
    sink++;
}

FUNCTION void jumps(void)
{
    sink++;
    jumped_to();
}

int main(void)
{
#ifdef _WIN32
    // The recorder may still be finding the program.
    Sleep(500);
#endif
    run_job(nested_job);
    run_job(roomy_job);
    run_job(nothing);
    with_alloca(3000 + sink % 2, with_alignment);
    sorts();
    install_hook();
    loads();
    jumps();
    quits();
}
