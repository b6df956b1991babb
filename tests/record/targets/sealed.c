// sealed SECONDS: a program that decrypts its code at start, once tests/support/tamper has encrypted it. Like
// a packer, it also fills a table of imports itself. Built with -DLIBRARY it has no main, and with -DHOST
// nothing else: then `sealed SECONDS LIBRARY...` runs each library in turn. Build it with
// -fno-toplevel-reorder.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#include <sys/mman.h>
#endif

#define KEEP __attribute__((noinline))
#ifndef STEP
#define STEP 12345
#endif

typedef uint32_t work(double seconds);

#ifndef HOST
// The encrypted code holds no absolute address, so that the loader has nothing to relocate in it.
KEEP void sealed_start(void)
{
}

KEEP static uint32_t leaf(uint32_t state)
{
    for (int i = 0; i < 20000; i++)
        state = (state ^ state >> 7) * 1103515245 + STEP;
    return state;
}

KEEP static uint32_t inner(uint32_t state)
{
    return leaf(state) + leaf(state + 1) * 3;
}

KEEP static uint32_t outer(uint32_t state)
{
    for (int i = 0; i < 50; i++)
        state += inner(state) ^ 5;
    return state;
}

KEEP void sealed_end(void)
{
}

void (*imports[3])(void);

static void unseal(void)
{
    uint8_t *start = (uint8_t *)sealed_start, *end = (uint8_t *)sealed_end;
#ifdef _WIN32
    DWORD before;
    VirtualProtect(start, (size_t)(end - start), PAGE_EXECUTE_READWRITE, &before);
    imports[0] = (void (*)(void))GetProcAddress(GetModuleHandleA("kernel32"), "GetTempPathA");
    imports[1] = (void (*)(void))GetProcAddress(GetModuleHandleA("kernel32"), "HeapReAlloc");
#else
    uint8_t *page = start - (uintptr_t)start % 4096;
    mprotect(page, (size_t)(end - page), PROT_READ | PROT_WRITE | PROT_EXEC);
#endif
    // The first byte is a `ret`, unless it is encrypted.
    if (*(volatile uint8_t *)start == 0xc3)
        return;
    uint32_t key = 1;
    for (volatile uint8_t *at = start; at < end; at++) {
        key = key * 1103515245 + 12345;
        *at ^= (uint8_t)(key >> 16);
    }
}

KEEP uint32_t play(double seconds)
{
    unseal();
    puts("playing");
    fflush(stdout);
    uint32_t state = 1;
    for (const clock_t start = clock(); (double)(clock() - start) < seconds * CLOCKS_PER_SEC;)
        state = outer(state);
    return state;
}
#endif

#ifndef LIBRARY
int main(int argc, char **argv)
{
#ifndef HOST
    play(strtod(argv[1], NULL));
#endif
    for (int i = 2; i < argc; i++) {
#ifdef _WIN32
        HMODULE library = LoadLibraryA(argv[i]);
        ((work *)(void (*)(void))GetProcAddress(library, "play"))(strtod(argv[1], NULL));
#else
        ((work *)dlsym(dlopen(argv[i], RTLD_NOW), "play"))(strtod(argv[1], NULL));
#endif
    }
    return 0;
}
#endif
