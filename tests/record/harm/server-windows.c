// server SCENE: Windows calls that Wine's server answers by reading a long request, or with ptrace.
#include "scene.h"

#include <windows.h>

enum { BLOCK = 400 << 10 };

static unsigned char block[BLOCK];
static HANDLE pipe_in, pipe_out, worker;
static UINT format;
static volatile DWORD score;

static void expect_success(const char *what, bool ok)
{
    expect(what, ok ? 0 : (long long)GetLastError(), 0);
}

static DWORD WINAPI read_pipe(void *unused)
{
    static unsigned char received[BLOCK];
    for (DWORD count; ReadFile(pipe_in, received, BLOCK, &count, NULL);)
        continue;
    return unused != NULL;
}

static void open_channels(void)
{
    format = RegisterClipboardFormatA("level");
    require(CreatePipe(&pipe_in, &pipe_out, NULL, BLOCK), "CreatePipe");
    require(CreateThread(NULL, 0, read_pipe, NULL, 0, NULL), "CreateThread");
}

// Wine ends a thread whose request is cut short, and then the program never says that it has played.
static void send_blocks(void)
{
    DWORD count = 0;
    expect_success("WriteFile", WriteFile(pipe_out, block, BLOCK, &count, NULL));
    expect("WriteFile's count", count, BLOCK);
    if (!OpenClipboard(NULL))
        return;
    EmptyClipboard();
    expect_success("SetClipboardData", SetClipboardData(format, GlobalAlloc(GMEM_MOVEABLE, BLOCK)));
    CloseClipboard();
}

// The trainer is another process, which reads and writes the game's score.
static int train(DWORD pid, void *address)
{
    HANDLE game = OpenProcess(PROCESS_ALL_ACCESS, FALSE, pid);
    require(game, "OpenProcess");
    for (DWORD value = 1, found = 0; !must_stop(); value++) {
        expect_success("WriteProcessMemory", WriteProcessMemory(game, address, &value, sizeof value, NULL));
        expect_success("ReadProcessMemory", ReadProcessMemory(game, address, &found, sizeof found, NULL));
        expect("the score", found, value);
    }
    return 0;
}

static void start_trainer(void)
{
    char command[100];
    snprintf(command, sizeof command, "trainer.exe %lu %llu", GetCurrentProcessId(),
             (unsigned long long)(uintptr_t)&score);
    STARTUPINFOA startup = {.cb = sizeof startup};
    PROCESS_INFORMATION trainer;
    require(CreateProcessA(NULL, command, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &trainer),
            "trainer.exe");
    worker = trainer.hProcess;
    while (score == 0 && !must_stop())
        Sleep(1);
}

static void compute(void)
{
    think(500000);
}

static DWORD WINAPI compute_for_ever(void *unused)
{
    while (!unused)
        compute();
    return 0;
}

static void start_worker(void)
{
    worker = CreateThread(NULL, 0, compute_for_ever, NULL, 0, NULL);
    require(worker, "CreateThread");
}

// Moves a watchpoint on the running worker, as a hook library does. Nothing touches the watched bytes.
static void move_watchpoint(void)
{
    static size_t count;
    const uintptr_t address = (uintptr_t)&block[count++ % BLOCK];
    CONTEXT context = {.ContextFlags = CONTEXT_DEBUG_REGISTERS, .Dr0 = address, .Dr7 = 0x10001};
    expect_success("SetThreadContext", SetThreadContext(worker, &context));
    context = (CONTEXT){.ContextFlags = CONTEXT_DEBUG_REGISTERS | CONTEXT_CONTROL};
    expect_success("GetThreadContext", GetThreadContext(worker, &context));
    expect("Dr0", (long long)context.Dr0, (long long)address);
    think(100000);
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"requests", open_channels, send_blocks},
        {"trainer", start_trainer, compute},
        {"watchpoints", start_worker, move_watchpoint},
        {0},
    };
    // NOLINTBEGIN(performance-no-int-to-ptr): the address is another process's
    if (argc == 3)
        return train(strtoul(argv[1], NULL, 10), (void *)(uintptr_t)strtoull(argv[2], NULL, 10));
    // NOLINTEND(performance-no-int-to-ptr)
    const int status = argc == 2 ? play(scenes, argv[1]) : 2;
    if (status == 0 && strcmp(argv[1], "trainer") == 0)
        WaitForSingleObject(worker, INFINITE);
    return status;
}
