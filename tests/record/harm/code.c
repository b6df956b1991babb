// code SCENE: a program whose code comes and goes. It builds for Linux and for Windows.
#define _GNU_SOURCE
#include "scene.h"

enum { PAGE = 4096, PAGES = 4096 };

#ifdef _WIN32
#include <windows.h>

#define LIBRARY(name) name ".dll"
#define dlopen(name, flags) LoadLibraryA(name)
#define dlsym(library, name) (void *)GetProcAddress(library, name)
#define dlclose FreeLibrary

static void *reserve(size_t size)
{
    return VirtualAlloc(NULL, size, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE);
}

static bool protect(void *page, bool is_code)
{
    DWORD old;
    return VirtualProtect(page, PAGE, is_code ? PAGE_EXECUTE_READ : PAGE_READWRITE, &old);
}
#else
#include <dlfcn.h>
#include <sys/mman.h>

#define LIBRARY(name) "./" name ".so"

static void *reserve(size_t size)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static bool protect(void *page, bool is_code)
{
    return mprotect(page, PAGE, PROT_READ | (is_code ? PROT_EXEC : PROT_WRITE)) == 0;
}
#endif

typedef void plugin(void (*)(int));

static inline __attribute__((always_inline)) void use(const char *file, const char *name)
{
    void *library = dlopen(file, RTLD_NOW);
    require(library, file);
    ((plugin *)dlsym(library, name))(think);
    dlclose(library);
}

KEEP static void use_red(void)
{
    use(LIBRARY("red"), "red");
}

KEEP static void use_ivy(void)
{
    use(LIBRARY("ivy"), "ivy");
}

KEEP static void use_sky(void)
{
    use(LIBRARY("sky"), "sky");
}

static void do_nothing(void)
{
}

static void swap_plugins(void)
{
    use_red();
    use_ivy();
    use_sky();
}

static unsigned char *arena;

static void reserve_arena(void)
{
    arena = reserve((size_t)PAGES * PAGE);
}

KEEP static void hook(void)
{
    think(1500000);
}

// Writes a stub that calls `hook` into the next page, which only then becomes code, and runs it.
KEEP static void run_stub(void)
{
    static size_t count;
    // sub $N, %sp; mov $hook, %ax; call *%ax; add $N, %sp; ret. In 32-bit code the 0x48 only counts %eax
    // down.
    const unsigned char room = sizeof(void *) == 8 ? 40 : 44;
    const unsigned char before[] = {0x48, 0x83, 0xec, room, 0x48, 0xb8};
    const unsigned char after[] = {0xff, 0xd0, 0x48, 0x83, 0xc4, room, 0xc3};
    void (*const callee)(void) = hook;
    unsigned char *page = arena + count++ % PAGES * PAGE;
    require(protect(page, false), "making a page writable");
    memcpy(page, before, sizeof before);
    memcpy(page + sizeof before, (const void *)&callee, sizeof callee);
    memcpy(page + sizeof before + sizeof callee, after, sizeof after);
    require(protect(page, true), "making a page executable");
    ((void (*)(void))page)();
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"plugins", do_nothing, swap_plugins},
        {"stubs", reserve_arena, run_stub},
        {0},
    };
    return argc == 2 ? play(scenes, argv[1]) : 2;
}
