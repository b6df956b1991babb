// A Windows program whose main thread waits for its input to end, beside a thread that is suspended in its
// own code. With an argument, a third thread keeps running. It prints their ids.
#include <stdio.h>
#include <windows.h>

static volatile LONG spins;

__attribute__((noinline)) DWORD WINAPI spin(void *unused)
{
    while (!unused)
        spins |= 1;
    return 0;
}

__attribute__((noinline)) int await_input(void)
{
    char byte;
    DWORD count = 0;
    ReadFile(GetStdHandle(STD_INPUT_HANDLE), &byte, 1, &count, NULL);
    return (int)count;
}

int main(int argc, char **argv)
{
    (void)argv;
    DWORD tid = 0, running = 0;
    HANDLE thread = CreateThread(NULL, 0, spin, NULL, 0, &tid);
    while (!spins)
        Sleep(1);
    SuspendThread(thread);
    if (argc > 1)
        CreateThread(NULL, 0, spin, NULL, 0, &running);
    printf("threads %lu %lu %lu end\n", GetCurrentThreadId(), tid, running);
    fflush(stdout);
    return await_input() + 3;
}
