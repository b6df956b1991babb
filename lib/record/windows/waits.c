// Finding the target's blocking system calls, by way of our own copies of the system's libraries.
#include "waits.h"

#include "../dump/access.h"
#include "win32.h"

#include "profstream/base/alloc.h"

enum { LONGEST_STUB_BYTES = 32 };

static const char *const calls[] = {PS_WINDOWS_WAITS};

// Our own copy of a library.
struct library {
    HMODULE handle;
    const DWORD *exports; // their RVAs
    size_t export_count;
};

static struct library read_exports(HMODULE handle)
{
    struct ps_byte_source memory;
    ps_byte_source_open_memory(&memory, (intptr_t)GetCurrentProcess());
    memory.start = (uintptr_t)handle;
    struct ps_headers headers;
    const uint32_t rva = ps_headers_read(&headers, &memory) ? headers.directories[PS_PE_EXPORTS].rva : 0;
    ps_byte_source_close(&memory);
    if (!rva)
        return (struct library){.handle = handle};
    const char *base = (const char *)handle;
    const IMAGE_EXPORT_DIRECTORY *directory = (const void *)(base + rva);
    return (struct library){handle, (const void *)(base + directory->AddressOfFunctions),
                            directory->NumberOfFunctions};
}

// Sets where the target, which has the library at `base`, has this stub. Stubs lie one after another, and
// differ in length: a waiting thread is 10 bytes into one in 64-bit Windows 7, and 21 in its WOW64. So a stub
// is taken to end where the next export starts.
static void locate(struct ps_code_range *stub, const struct library *own, const char *name, uint64_t base)
{
    const uintptr_t found = (uintptr_t)GetProcAddress(own->handle, name);
    if (!found)
        return;
    const uint64_t start = found - (uintptr_t)own->handle;
    uint64_t end = start + LONGEST_STUB_BYTES;
    for (size_t i = 0; i < own->export_count; i++)
        if (own->exports[i] > start && own->exports[i] < end)
            end = own->exports[i];
    *stub = (struct ps_code_range){base + start, base + end, false};
}

void ps_waits_learn(struct ps_waits *waits, const struct ps_module *module)
{
    const struct ps_text name = ps_text_of(module->name);
    if (!ps_text_is_nocase(name, "ntdll.dll") && !ps_text_is_nocase(name, "win32u.dll"))
        return;
    // Windows 7 needs an update to know LOAD_LIBRARY_SEARCH_SYSTEM32, but ntdll.dll is always loaded.
    HMODULE handle = NULL;
    if (!GetModuleHandleExA(0, module->name, &handle))
        handle =
            LoadLibraryExA(module->name, NULL, DONT_RESOLVE_DLL_REFERENCES | LOAD_LIBRARY_SEARCH_SYSTEM32);
    if (!handle)
        return;
    const struct library own = read_exports(handle);
    for (size_t i = 0; i < PS_COUNT(calls); i++)
        locate(&waits->stubs[i], &own, calls[i], module->base);
    locate(&waits->shared_return, &own, "KiFastSystemCallRet", module->base);
    FreeLibrary(handle);
}

bool ps_waits_include(const struct ps_waits *waits, const struct ps_thread_state *state)
{
    uintptr_t place = (uintptr_t)state->ip;
    if (place == waits->shared_return.start && state->stack.bytes.length >= sizeof place)
        memcpy(&place, state->stack.bytes.bytes, sizeof place);
    for (size_t i = 0; i < PS_COUNT(calls); i++)
        if (place > waits->stubs[i].start && place < waits->stubs[i].end)
            return true;
    return false;
}
