// Sleeping until the next tick, and hearing the user's request to stop.
#include "pace.h"

#include "../system.h"

#include "profstream/base/alloc.h"

#include <stdatomic.h>

// The system counts time in units of 100 ns.
enum { UNITS_PER_US = 10, FINEST_PERIOD_US = 500, LONGEST_SLEEP_US = 20000, HIGH_RESOLUTION_TIMER = 2 };

NTSTATUS NTAPI NtDelayExecution(BOOLEAN alertable, LARGE_INTEGER *interval);
NTSTATUS NTAPI NtSetTimerResolution(ULONG wanted, BOOLEAN set, ULONG *actual);

// A console handler has no context.
static atomic_bool is_catching, must_stop;

static BOOL WINAPI on_console_event(DWORD event)
{
    must_stop = true;
    if (event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT)
        return is_catching;
    // The console is closing, and a return would end the process. Let it write what it has and exit.
    Sleep(INFINITE);
    return TRUE;
}

void ps_pace_start(struct ps_pace *pace)
{
    is_catching = true;
    SetConsoleCtrlHandler(on_console_event, TRUE);
    // To be preempted while a thread is suspended would keep it so for longer.
    SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_TIME_CRITICAL);
    // Wine's timers go through its server and round to a millisecond; its plain sleep does neither.
    pace->timer = ps_win32_is_wine()
                      ? NULL
                      : CreateWaitableTimerExW(NULL, NULL, HIGH_RESOLUTION_TIMER, TIMER_ALL_ACCESS);
    ULONG actual = 0;
    if (!pace->timer)
        NtSetTimerResolution(FINEST_PERIOD_US * UNITS_PER_US, TRUE, &actual);
}

void ps_pace_end(struct ps_pace *pace)
{
    // The handler stays, since removing it would wait for a call of it to return.
    is_catching = false;
    if (pace->timer)
        CloseHandle(pace->timer);
}

bool ps_pace_wait(const struct ps_pace *pace, uint64_t until_us)
{
    for (uint64_t now_us; !must_stop && (now_us = ps_clock_us()) < until_us;) {
        LARGE_INTEGER relative = {.QuadPart =
                                      -(int64_t)PS_MIN(until_us - now_us, LONGEST_SLEEP_US) * UNITS_PER_US};
        if (pace->timer && SetWaitableTimer(pace->timer, &relative, 0, NULL, NULL, FALSE))
            WaitForSingleObject(pace->timer, INFINITE);
        else
            NtDelayExecution(FALSE, &relative);
    }
    return !must_stop;
}
