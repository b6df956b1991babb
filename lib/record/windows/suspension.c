// Suspending threads so that they run on if the recorder is killed.
//
// Windows 11 can tie a suspension to a handle, and undoes it when the handle closes. Elsewhere a suspension
// outlives its maker. So the recorder names each thread in shared memory before it suspends it, and a
// watchdog process reads that when the recorder has gone.
#include "suspension.h"

#include "profstream/base/alloc.h"

#include <stdio.h>

enum { NAME_LENGTH = 64, LONGEST_PATH = 32768, START_MS = 30000 };

// These are not in the public headers.
enum { THREAD_SUSPEND_COUNT = 35, STATE_CHANGE_ACCESS = 1, STATE_SUSPEND = 0, STATE_RESUME = 1 };
typedef NTSTATUS NTAPI create_state_change(HANDLE *change, ACCESS_MASK access, void *attributes,
                                           HANDLE thread, ULONG reserved);
typedef NTSTATUS NTAPI change_state(HANDLE change, HANDLE thread, ULONG action, void *extra,
                                    SIZE_T extra_bytes, ULONG reserved);

// The memory that the two processes share.
struct ps_watchdog {
    volatile uint32_t is_watching;
    volatile uint32_t tid;       // of the thread that may be suspended, or 0
    volatile uint32_t own_count; // any suspension beyond these is the recorder's
};

// Whichever process comes first makes it. It stays open until both have ended.
static struct ps_watchdog *share_memory(uint32_t recorder_pid)
{
    char name[NAME_LENGTH];
    snprintf(name, sizeof name, "Local\\ps-record-watchdog-%lu", (unsigned long)recorder_pid);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): that constant is a number
    HANDLE memory =
        CreateFileMappingA(INVALID_HANDLE_VALUE, NULL, PAGE_READWRITE, 0, sizeof(struct ps_watchdog), name);
    return memory ? MapViewOfFile(memory, FILE_MAP_WRITE, 0, 0, 0) : NULL;
}

// With no console, it gets none of the events that end the recorder.
static HANDLE launch_watchdog(void)
{
    wchar_t *path = ps_alloc(LONGEST_PATH, sizeof *path), line[NAME_LENGTH];
    swprintf(line, NAME_LENGTH, L"ps-record " PS_WATCHDOG_OPTION " %lu", GetCurrentProcessId());
    STARTUPINFOW startup = {.cb = sizeof startup};
    PROCESS_INFORMATION child = {0};
    if (GetModuleFileNameW(NULL, path, LONGEST_PATH) &&
        CreateProcessW(path, line, NULL, NULL, FALSE, DETACHED_PROCESS, NULL, NULL, &startup, &child))
        CloseHandle(child.hThread);
    free(path);
    return child.hProcess;
}

struct ps_watchdog *ps_watchdog_start(struct ps_error *error)
{
    struct ps_watchdog *watchdog = share_memory(GetCurrentProcessId());
    HANDLE process = watchdog ? launch_watchdog() : NULL;
    if (!process) {
        ps_win32_fail(error, "cannot start the recorder's watchdog");
        return NULL;
    }
    const DWORD start_ms = GetTickCount();
    while (!watchdog->is_watching && WaitForSingleObject(process, 1) == WAIT_TIMEOUT &&
           GetTickCount() - start_ms < START_MS)
        continue;
    CloseHandle(process);
    if (watchdog->is_watching)
        return watchdog;
    ps_fail_placed(error, "the recorder's watchdog did not start; let the recorder run a copy of itself");
    return NULL;
}

int ps_watchdog_run(uint32_t recorder_pid)
{
    struct ps_watchdog *watchdog = share_memory(recorder_pid);
    HANDLE recorder = OpenProcess(SYNCHRONIZE, FALSE, recorder_pid);
    if (!watchdog || !recorder)
        return EXIT_FAILURE;
    SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_TIME_CRITICAL);
    watchdog->is_watching = true;
    WaitForSingleObject(recorder, INFINITE);
    HANDLE thread = watchdog->tid ? OpenThread(THREAD_SUSPEND_RESUME, FALSE, watchdog->tid) : NULL;
    // The recorder may have died just before it suspended the thread, or just after it resumed it.
    const DWORD count = thread ? SuspendThread(thread) : (DWORD)-1;
    if (count == (DWORD)-1)
        return EXIT_SUCCESS;
    if (count > watchdog->own_count)
        ResumeThread(thread);
    ResumeThread(thread);
    return EXIT_SUCCESS;
}

struct ps_suspension ps_suspension_open(HANDLE thread, uint32_t tid, struct ps_watchdog *watchdog)
{
    struct ps_suspension suspension = {.thread = thread, .tid = tid, .watchdog = watchdog};
    create_state_change *create = (create_state_change *)ps_win32_find(L"ntdll", "NtCreateThreadStateChange");
    HANDLE changeable = create ? OpenThread(THREAD_SET_INFORMATION, FALSE, tid) : NULL;
    if (!changeable)
        return suspension;
    if (!NT_SUCCESS(create(&suspension.state_change, STATE_CHANGE_ACCESS, NULL, changeable, 0)))
        suspension.state_change = NULL;
    CloseHandle(changeable);
    return suspension;
}

void ps_suspension_close(const struct ps_suspension *suspension)
{
    if (suspension->state_change)
        CloseHandle(suspension->state_change);
}

static bool change(const struct ps_suspension *suspension, ULONG action)
{
    static change_state *call;
    if (!call)
        call = (change_state *)ps_win32_find(L"ntdll", "NtChangeThreadState");
    return call && NT_SUCCESS(call(suspension->state_change, suspension->thread, action, NULL, 0, 0));
}

bool ps_suspension_begin(struct ps_suspension *suspension)
{
    if (suspension->state_change) {
        ULONG count = 0;
        NtQueryInformationThread(suspension->thread, (THREADINFOCLASS)THREAD_SUSPEND_COUNT, &count,
                                 sizeof count, NULL);
        suspension->own_count = count;
        if (change(suspension, STATE_SUSPEND))
            return true;
        ps_suspension_close(suspension);
        suspension->state_change = NULL;
    }
    struct ps_watchdog *watchdog = suspension->watchdog;
    watchdog->own_count = suspension->own_count;
    watchdog->tid = suspension->tid;
    const DWORD count = SuspendThread(suspension->thread);
    if (count == (DWORD)-1) {
        watchdog->tid = 0;
        return false;
    }
    watchdog->own_count = suspension->own_count = count;
    return true;
}

void ps_suspension_end(const struct ps_suspension *suspension)
{
    if (suspension->state_change)
        change(suspension, STATE_RESUME);
    else
        ResumeThread(suspension->thread);
    suspension->watchdog->tid = 0;
}
