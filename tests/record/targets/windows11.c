// Stand-ins for the calls that Windows 11 has and Wine lacks. The recorder is linked to them with
// --wrap=ps_win32_find. At its exit they print how often they suspended each thread.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

enum { MOST_TID = 1 << 16, CYCLES_IN_A_UNIT = 300, CYCLES_OF_A_SUSPENSION = 20000 };

static unsigned suspensions[MOST_TID];

static void print_suspensions(void)
{
    for (unsigned tid = 0; tid < MOST_TID; tid++)
        if (suspensions[tid])
            fprintf(stderr, "suspended %u %u times\n", tid, suspensions[tid]);
}

static LONG NTAPI create_state_change(HANDLE *change, ACCESS_MASK access, void *attributes, HANDLE thread,
                                      ULONG reserved)
{
    static int count;
    if (count++ == 0)
        atexit(print_suspensions);
    *change = CreateEventW(NULL, FALSE, FALSE, NULL);
    return access == 1 && !attributes && thread && !reserved ? 0 : -1;
}

static LONG NTAPI change_state(HANDLE change, HANDLE thread, ULONG action, void *extra, SIZE_T size,
                               ULONG reserved)
{
    if (!change || extra || size || reserved)
        return -1;
    suspensions[GetThreadId(thread) % MOST_TID] += action == 0;
    return (action == 0 ? SuspendThread(thread) : ResumeThread(thread)) == (DWORD)-1 ? -1 : 0;
}

static BOOL WINAPI count_cycles(HANDLE thread, ULONG64 *cycles)
{
    FILETIME start, end, kernel, user;
    if (!GetThreadTimes(thread, &start, &end, &kernel, &user))
        return FALSE;
    *cycles = (1ULL + kernel.dwLowDateTime + user.dwLowDateTime) * CYCLES_IN_A_UNIT +
              1ULL * suspensions[GetThreadId(thread) % MOST_TID] * CYCLES_OF_A_SUSPENSION;
    return TRUE;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker sets the name
void *__wrap_ps_win32_find(const wchar_t *library, const char *name)
{
    if (strcmp(name, "NtCreateThreadStateChange") == 0)
        return (void *)create_state_change;
    if (strcmp(name, "NtChangeThreadState") == 0)
        return (void *)change_state;
    if (strcmp(name, "QueryThreadCycleTime") == 0)
        return (void *)count_cycles;
    return (void *)GetProcAddress(GetModuleHandleW(library), name);
}
