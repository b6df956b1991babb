// hostile.exe SCENARIO: a Windows program that is hard to record, and that checks whether it is harmed.
#include <windows.h>

#include "rounds.h"

static HANDLE all_there;

static HANDLE start(LPTHREAD_START_ROUTINE run)
{
    HANDLE thread = CreateThread(NULL, 1 << 16, run, NULL, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    REQUIRE(thread != NULL);
    return thread;
}

static uint32_t join(HANDLE thread)
{
    DWORD result = 0;
    REQUIRE(WaitForSingleObject(thread, INFINITE) == WAIT_OBJECT_0 && GetExitCodeThread(thread, &result));
    CloseHandle(thread);
    return result;
}

static DWORD WINAPI work_briefly(void *unused)
{
    (void)unused;
    REQUIRE(WaitForSingleObject(all_there, INFINITE) == WAIT_OBJECT_0);
    return compute(200000);
}

static uint32_t run_threads(size_t count)
{
    HANDLE threads[CROWD];
    uint32_t sum = 0;
    ResetEvent(all_there);
    for (size_t i = 0; i < count; i++)
        threads[i] = start(work_briefly);
    SetEvent(all_there);
    for (size_t i = 0; i < count; i++)
        sum += join(threads[i]);
    return sum;
}

static uint32_t churn(void)
{
    return run_threads(SHORT_THREADS);
}

static uint32_t crowd(void)
{
    return run_threads(CROWD);
}

static DWORD WINAPI carry_on(void *unused)
{
    (void)unused;
    repeat(churn);
}

static uint32_t orphans(void)
{
    start(carry_on);
    ExitThread(0);
}

static uint32_t forks(void)
{
    return (uint32_t)system("exit 7") + compute(1000000); // NOLINT(cert-env33-c)
}

static uint32_t visit(const char *path, uint32_t steps, int unloads)
{
    HMODULE library = LoadLibraryA(path);
    REQUIRE(library != NULL);
    const uint32_t result = ((uint32_t(*)(uint32_t))(void (*)(void))GetProcAddress(library, "visit"))(steps);
    REQUIRE(!unloads || FreeLibrary(library));
    return result;
}

static uint32_t reloads(void)
{
    return visit("lib0.dll", 2000000, 1) + visit("lib1.dll", 2000000, 1);
}

static uint32_t libraries(void)
{
    uint32_t sum = 0;
    for (int i = 0; i < LIBRARIES; i++) {
        char path[32];
        snprintf(path, sizeof path, "lib%d.dll", i);
        sum += visit(path, 20000, 0);
    }
    return sum;
}

static uint32_t large(void)
{
    return visit("large.dll", 1000000, 0);
}

// The test writes another name, of the same length, over this one.
__declspec(dllexport) DWORD WINAPI visit_by_a_name(void *unused)
{
    (void)unused;
    FARPROC describe = GetProcAddress(GetModuleHandleA("kernel32.dll"), "SetThreadDescription");
    REQUIRE(describe != NULL);
    // The last is half of a surrogate pair.
    ((HRESULT(WINAPI *)(HANDLE, PCWSTR))(void (*)(void))describe)(GetCurrentThread(),
                                                                  L"t\t\n;\033[1m<&\"\xd800");
    return visit("named.dll", 10000000, 0) + 1;
}

static uint32_t names(void)
{
    // One frame in four is slow, for the views that explain slow frames.
    visit("named.dll", frame_count % 4 ? 1000000 : 60000000, 0);
    return join(start(visit_by_a_name));
}

static volatile LONG received;

static LONG WINAPI count_exception(EXCEPTION_POINTERS *exception)
{
    if (exception->ExceptionRecord->ExceptionCode != EXCEPTION_ILLEGAL_INSTRUCTION)
        return EXCEPTION_CONTINUE_SEARCH;
    InterlockedIncrement(&received);
#ifdef _WIN64
    exception->ContextRecord->Rip += 2;
#else
    exception->ContextRecord->Eip += 2;
#endif
    return EXCEPTION_CONTINUE_EXECUTION;
}

// Wine makes both an exception and a suspension out of a Unix signal.
static uint32_t signals(void)
{
    enum { STORM = 100 };
    received = 0;
    SetEvent(all_there);
    HANDLE other = start(work_briefly);
    for (int i = 0; i < STORM; i++) {
        if (SuspendThread(other) != (DWORD)-1)
            ResumeThread(other);
        __asm__ volatile("ud2");
    }
    REQUIRE(received == STORM);
    return join(other);
}

static uint32_t waits(void)
{
    ResetEvent(all_there);
    REQUIRE(WaitForSingleObject(all_there, 3) == STATUS_TIMEOUT);
    REQUIRE(SleepEx(3, TRUE) == 0);
    return compute(100000);
}

static uint32_t medley(void)
{
    return churn() + signals() + recursion() + waits();
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"churn", churn},     {"crowd", crowd},         {"orphans", orphans}, {"forks", forks},
        {"reloads", reloads}, {"libraries", libraries}, {"large", large},     {"signals", signals},
        {"waits", waits},     {"recursion", recursion}, {"medley", medley},   {"names", names},
        {NULL, NULL},
    };
    all_there = CreateEventA(NULL, TRUE, FALSE, NULL);
    AddVectoredExceptionHandler(1, count_exception);
    play(scenarios, argc > 1 ? argv[1] : "");
}
