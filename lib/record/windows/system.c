// The clock, the stream's file and the writer's thread on Windows.
#include "../system.h"

#include "win32.h"

#include "profstream/base/alloc.h"

#include <process.h>

uint64_t ps_clock_us(void)
{
    LARGE_INTEGER count, rate;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&rate);
    return (uint64_t)(count.QuadPart / rate.QuadPart * 1000000 +
                      count.QuadPart % rate.QuadPart * 1000000 / rate.QuadPart);
}

static uint64_t microseconds_in(FILETIME time)
{
    return ((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime) / 10;
}

uint64_t ps_clock_process_cpu_us(void)
{
    FILETIME start, end, kernel = {0}, user = {0};
    GetProcessTimes(GetCurrentProcess(), &start, &end, &kernel, &user);
    return microseconds_in(kernel) + microseconds_in(user);
}

uint64_t ps_clock_unix_us(void)
{
    const uint64_t from_1601_to_1970_us = UINT64_C(11644473600000000);
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    return microseconds_in(now) - from_1601_to_1970_us;
}

struct ps_stream_file {
    HANDLE file;
    const char *path; // or NULL
    bool has_no_reader, is_stale;
};

static bool fail_to_write(const char *path, struct ps_error *error)
{
    return ps_win32_fail(error, "%s: cannot write", path ? path : "stdout");
}

static HANDLE create_file(const char *path)
{
    wchar_t *wide = ps_win32_wide(path);
    HANDLE file = CreateFileW(wide, GENERIC_WRITE, FILE_SHARE_READ, NULL, OPEN_ALWAYS, 0, NULL);
    const DWORD cause = GetLastError();
    free(wide);
    SetLastError(cause);
    return file;
}

struct ps_stream_file *ps_stream_file_open(const char *path, struct ps_error *error)
{
    HANDLE out = GetStdHandle(STD_OUTPUT_HANDLE);
    SetHandleInformation(out, HANDLE_FLAG_INHERIT, 0);
    HANDLE file = path ? create_file(path) : out;
    if (file == INVALID_HANDLE_VALUE) {
        fail_to_write(path, error);
        return NULL;
    }
    struct ps_stream_file *output = ps_alloc(1, sizeof *output);
    *output = (struct ps_stream_file){
        .file = file, .path = path, .is_stale = path && GetFileType(file) == FILE_TYPE_DISK};
    return output;
}

bool ps_stream_file_write(struct ps_stream_file *output, struct ps_text bytes, struct ps_error *error)
{
    if (output->is_stale && !SetEndOfFile(output->file))
        return fail_to_write(output->path, error);
    output->is_stale = false;
    DWORD count = 0;
    for (size_t at = 0; at < bytes.length; at += count) {
        if (WriteFile(output->file, bytes.bytes + at, (DWORD)(bytes.length - at), &count, NULL)) {
            // A full pipe that does not block takes nothing, and that counts as success.
            if (count == 0)
                Sleep(1);
            continue;
        }
        const DWORD cause = GetLastError();
        output->has_no_reader =
            cause == ERROR_BROKEN_PIPE || cause == ERROR_NO_DATA || cause == ERROR_PIPE_NOT_CONNECTED;
        return fail_to_write(output->path, error);
    }
    return true;
}

bool ps_stream_file_close(struct ps_stream_file *output, struct ps_error *error)
{
    // A closed pipe ends us silently, like any filter, but only now that no thread is stopped.
    if (output->has_no_reader)
        _Exit(EXIT_FAILURE);
    const bool ok = !output->path || CloseHandle(output->file) || fail_to_write(output->path, error);
    free(output);
    return ok;
}

// Zeroed, the lock and the condition are ready.
struct ps_worker {
    HANDLE thread;
    SRWLOCK lock;
    CONDITION_VARIABLE condition;
    void (*run)(void *context);
    void *context;
};

static unsigned WINAPI run_worker(void *context)
{
    const struct ps_worker *worker = context;
    worker->run(worker->context);
    return 0;
}

bool ps_worker_start(struct ps_worker **worker, void (*run)(void *context), void *context,
                     struct ps_error *error)
{
    struct ps_worker *own = *worker = ps_alloc(1, sizeof *own);
    *own = (struct ps_worker){.run = run, .context = context};
    // The thread uses the C library, so that must start it.
    own->thread =
        (HANDLE)_beginthreadex(NULL, 0, run_worker, own, 0, NULL); // NOLINT(performance-no-int-to-ptr)
    if (own->thread)
        return true;
    ps_win32_fail(error, "cannot start a thread");
    free(own);
    return false;
}

void ps_worker_lock(struct ps_worker *worker)
{
    AcquireSRWLockExclusive(&worker->lock);
}

void ps_worker_unlock(struct ps_worker *worker)
{
    ReleaseSRWLockExclusive(&worker->lock);
}

void ps_worker_wait(struct ps_worker *worker)
{
    SleepConditionVariableSRW(&worker->condition, &worker->lock, INFINITE, 0);
}

void ps_worker_wake(struct ps_worker *worker)
{
    WakeConditionVariable(&worker->condition);
}

void ps_worker_join(struct ps_worker *worker)
{
    WaitForSingleObject(worker->thread, INFINITE);
    CloseHandle(worker->thread);
    free(worker);
}
