// Finding the target's blocking system calls, by way of our own copies of the system's libraries.
#include "waits.h"

#include "win32.h"

#include "profstream/base/alloc.h"

// The shortest that a system call's stub is.
enum { STUB_BYTES = sizeof(void *) == 8 ? 32 : 16 };

static const char *const calls[] = {PS_WINDOWS_WAITS};

static void locate(uint64_t *address, HMODULE own, const char *name, uint64_t base)
{
    const uintptr_t found = (uintptr_t)GetProcAddress(own, name);
    if (found)
        *address = base + (found - (uintptr_t)own);
}

void ps_waits_learn(struct ps_waits *waits, const struct ps_module *module)
{
    const struct ps_text name = ps_text_of(module->name);
    if (!ps_text_is_nocase(name, "ntdll.dll") && !ps_text_is_nocase(name, "win32u.dll"))
        return;
    HMODULE own =
        LoadLibraryExA(module->name, NULL, DONT_RESOLVE_DLL_REFERENCES | LOAD_LIBRARY_SEARCH_SYSTEM32);
    if (!own)
        return;
    for (size_t i = 0; i < PS_COUNT(calls); i++)
        locate(&waits->stubs[i], own, calls[i], module->base);
    locate(&waits->shared_return, own, "KiFastSystemCallRet", module->base);
    FreeLibrary(own);
}

bool ps_waits_hold(const struct ps_waits *waits, const struct ps_thread_state *state)
{
    uintptr_t place = (uintptr_t)state->ip;
    if (place == waits->shared_return && state->stack.bytes.length >= sizeof place)
        memcpy(&place, state->stack.bytes.bytes, sizeof place);
    for (size_t i = 0; i < PS_COUNT(calls); i++)
        if (place > waits->stubs[i] && place < waits->stubs[i] + STUB_BYTES)
            return true;
    return false;
}
