// A Windows program for the recorder's tests. Its first argument chooses what it does.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

#ifdef _WIN64
#define MOVE_STACK "mov %0, %%rsp"
#else
#define MOVE_STACK "mov %0, %%esp"
#endif

static volatile uint32_t frames;

// Prints each argument in brackets, in UTF-8.
static int echo(wchar_t **arguments)
{
    for (; *arguments; arguments++) {
        char text[1024];
        WideCharToMultiByte(CP_UTF8, 0, *arguments, -1, text, sizeof text, NULL, NULL);
        printf("[%s]", text);
    }
    return 0;
}

// The test makes a file when it has seen what it was waiting for. This gives up after a minute.
static void await_file(const wchar_t *name)
{
    for (int tries = 0; tries < 1200 && GetFileAttributesW(name) == INVALID_FILE_ATTRIBUTES; tries++)
        Sleep(50);
}

static DWORD WINAPI visitor(void *unused)
{
    (void)unused;
    await_file(L"leave");
    return 0;
}

static void name_thread(HANDLE thread, const wchar_t *name)
{
    typedef HRESULT WINAPI namer(HANDLE, const wchar_t *);
    FARPROC found = GetProcAddress(GetModuleHandleW(L"kernel32"), "SetThreadDescription");
    ((namer *)(void (*)(void))found)(thread, name);
}

// Starts a thread and loads a library, and then ends the thread, each when the test says so.
static int churn(void)
{
    await_file(L"arrive");
    DWORD id = 0;
    HANDLE thread = CreateThread(NULL, 0, visitor, NULL, CREATE_SUSPENDED, &id);
    name_thread(thread, L"caf\u00e9 crew");
    ResumeThread(thread);
    printf("visitor %lu library %p main %lu \n", id, (void *)LoadLibraryW(L"version.dll"),
           GetCurrentThreadId());
    fflush(stdout);
    WaitForSingleObject(thread, INFINITE);
    await_file(L"stop");
    return 0;
}

// Writes its process id to the file `pid`, and counts a frame every 10 ms until there is a file `stop`.
static int play(void)
{
    FILE *file = fopen("pid.new", "wb");
    if (!file || fprintf(file, "%lu\n", GetCurrentProcessId()) < 0 || fclose(file) ||
        rename("pid.new", "pid"))
        return 1;
    const DWORD start_ms = GetTickCount();
    for (; frames < 6000; frames = (GetTickCount() - start_ms) / 10) {
        if (GetFileAttributesW(L"stop") != INVALID_FILE_ATTRIBUTES)
            return 0;
        Sleep(2);
    }
    return 1;
}

// Moves to a stack of its own, with the stack pointer in the guard page and one code address 0x1100 bytes
// above it. It stays there, and touches nothing.
static DWORD WINAPI perch(void *unused)
{
    (void)unused;
    char *stack = VirtualAlloc(NULL, 0x10000, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    DWORD old;
    *(uintptr_t *)(stack + 0x9900) = (uintptr_t)perch;
    VirtualProtect(stack + 0x8000, 0x1000, PAGE_READWRITE | PAGE_GUARD, &old);
    __asm__ volatile(MOVE_STACK "; 1: pause; jmp 1b" : : "a"(stack + 0x8800));
    return 0;
}

// Leaves a thread suspended in the middle of its work, as a paused worker is.
static DWORD WINAPI labour(void *has_started)
{
    for (;;)
        *(volatile LONG *)has_started = 1;
    return 0;
}

static void pause_worker(void)
{
    static volatile LONG has_started;
    HANDLE thread = CreateThread(NULL, 0, labour, (void *)&has_started, 0, NULL);
    while (!has_started)
        Sleep(1);
    SuspendThread(thread);
}

// Nothing but a recorder ever stops these. With deep stacks, it has one of them suspended most of the time.
static volatile LONG turns[4];

static DWORD WINAPI take_turns(void *own)
{
    volatile char room[900000];
    for (room[0] = 0; !room[0]; Sleep(5))
        InterlockedIncrement(own);
    return 0;
}

// Plays, and then succeeds if each of its workers still runs.
static int outlive(void)
{
    for (int i = 0; i < 4; i++)
        CreateThread(NULL, 2000000, take_turns, (void *)&turns[i], 0, NULL);
    const int status = play();
    for (int i = 0; i < 4; i++) {
        InterlockedExchange(&turns[i], 0);
        for (int tries = 0; !turns[i]; Sleep(10))
            if (++tries > 1000)
                return 3;
    }
    return status;
}

static DWORD WINAPI sleep_for_ever(void *unused)
{
    Sleep(INFINITE);
    return unused != NULL;
}

// Takes from everyone the right to open this process.
static int forbid(void)
{
    ACL nobody;
    SECURITY_DESCRIPTOR descriptor;
    return InitializeAcl(&nobody, sizeof nobody, ACL_REVISION) &&
           InitializeSecurityDescriptor(&descriptor, SECURITY_DESCRIPTOR_REVISION) &&
           SetSecurityDescriptorDacl(&descriptor, TRUE, &nobody, FALSE) &&
           SetKernelObjectSecurity(GetCurrentProcess(), DACL_SECURITY_INFORMATION, &descriptor);
}

// Starts a command and leaves, as a game's launcher does.
static int launch(wchar_t *command)
{
    STARTUPINFOW startup = {.cb = sizeof startup};
    PROCESS_INFORMATION child;
    Sleep(200);
    return !CreateProcessW(NULL, command, NULL, NULL, FALSE, 0, NULL, NULL, &startup, &child);
}

int wmain(int argc, wchar_t **argv)
{
    if (argc < 2)
        return 2;
    if (wcscmp(argv[1], L"echo") == 0)
        return echo(argv + 2);
    if (wcscmp(argv[1], L"churn") == 0)
        return churn();
    if (wcscmp(argv[1], L"launch") == 0)
        return launch(argv[2]);
    if (wcscmp(argv[1], L"forbid") == 0 && !forbid())
        return 1;
    if (wcscmp(argv[1], L"perch") == 0)
        CreateThread(NULL, 0, perch, NULL, 0, NULL);
    if (wcscmp(argv[1], L"flee") == 0) {
        CreateThread(NULL, 0, perch, NULL, 0, NULL);
        Sleep(60);
        return 0;
    }
    if (wcscmp(argv[1], L"pause") == 0)
        pause_worker();
    if (wcscmp(argv[1], L"outlive") == 0)
        return outlive();
    if (wcscmp(argv[1], L"mixed") == 0) {
        static LONG has_started;
        CreateThread(NULL, 0, sleep_for_ever, NULL, 0, NULL);
        CreateThread(NULL, 0, labour, &has_started, 0, NULL);
    }
    return play();
}
