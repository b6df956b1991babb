// Stacks that Windows interrupts or switches: exceptions, asynchronous calls and fibers.
#include "kinds.h"

#include <windows.h>

LEAF(in_fault_handler, "main;has_fault;faults;on_exception")
LEAF(in_raised_handler, "main;raises;on_exception")

FUNCTION LONG WINAPI on_exception(EXCEPTION_POINTERS *exception)
{
    if (exception->ExceptionRecord->ExceptionCode != EXCEPTION_ILLEGAL_INSTRUCTION) {
        in_raised_handler();
        return EXCEPTION_CONTINUE_EXECUTION;
    }
    in_fault_handler();
#ifdef _WIN64
    exception->ContextRecord->Rip += 2;
#else
    exception->ContextRecord->Eip += 2;
#endif
    return EXCEPTION_CONTINUE_EXECUTION;
}

FUNCTION void faults(void)
{
    // The branch keeps the rest of the function from looking like dead code.
    if (sink != 1)
        __asm__ volatile("ud2");
    sink++;
}

FUNCTION void has_fault(void)
{
    faults();
    sink++;
}

FUNCTION void raises(void)
{
    RaiseException(1, 0, 0, NULL);
    sink++;
}

LEAF(in_queued_call, "main;sleeps;queued_call")

FUNCTION void WINAPI queued_call(ULONG_PTR unused)
{
    in_queued_call();
    sink += (unsigned)unused;
}

FUNCTION void sleeps(void)
{
    QueueUserAPC(queued_call, GetCurrentThread(), 0);
    SleepEx(0, TRUE);
    sink++;
}

LEAF(in_fiber, "working_fiber")

FUNCTION void WINAPI working_fiber(void *scheduler)
{
    in_fiber();
    SwitchToFiber(scheduler);
    sink++;
}

static CRITICAL_SECTION lock;

FUNCTION DWORD WINAPI waiter(void *unused)
{
    EnterCriticalSection(&lock);
    return unused != NULL;
}

FUNCTION DWORD WINAPI joiner(void *thread)
{
    return WaitForSingleObject(thread, INFINITE) + 1;
}

int main(void)
{
    InitializeCriticalSection(&lock);
    EnterCriticalSection(&lock);
    CreateThread(NULL, 0, joiner, CreateThread(NULL, 0, waiter, NULL, 0, NULL), 0, NULL);
    // The recorder may still be finding the program.
    Sleep(500);

    AddVectoredExceptionHandler(1, on_exception);
    has_fault();
    raises();
    sleeps();
    SwitchToFiber(CreateFiber(0, working_fiber, ConvertThreadToFiber(NULL)));
    return 0;
}
