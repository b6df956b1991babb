// Stops each thread in turn, copies its stack, and keeps the words that point into the program's code.
#include "sampler.h"

#include <bcrypt.h>
#include <psapi.h>
#include <stdio.h>
#include <string.h>
#include <winternl.h>

enum { PERIOD_US = 4000, SCAN_WORDS = 64 * 1024 / 4, MAX_THREADS = 16, MAX_MODULES = 128 };
enum { FILE_BUFFER_SIZE = 32 << 20 };
enum { FLAG_SCAN_LIMIT = 1, FLAG_EXITED = 2 };

struct thread {
    HANDLE handle;
    uint32_t id, start;
    const NT_TIB *tib;
    bool exited;
};

struct snapshot {
    CONTEXT context;
    uint16_t flags;
    size_t word_count;
    uint32_t words[SCAN_WORDS];
};

static struct {
    struct thread threads[MAX_THREADS];
    size_t thread_count;
    const volatile uint32_t *frame;
    uint32_t code_start, code_end;
    FILE *capture, *stacks;
    HANDLE worker;
    volatile LONG stopping;
} sampler;

// x86 is little-endian, like the format. Sampler_Stop notices a failed write.
static void Sampler_Put(uint64_t value, size_t size)
{
    (void)fwrite(&value, size, 1, sampler.capture);
}

static uint64_t Sampler_Ask(BOOL(WINAPI *counter)(LARGE_INTEGER *))
{
    LARGE_INTEGER value;
    counter(&value);
    return (uint64_t)value.QuadPart;
}

static bool Sampler_Describe(HANDLE handle, struct thread *thread)
{
    struct {
        NTSTATUS exit_status;
        const NT_TIB *tib;
        uint32_t process_id, thread_id, affinity, priority, base_priority;
    } basic;
    // Under Wine a new thread has no TEB until it first runs.
    do {
        Sleep(1);
        if (NtQueryInformationThread(handle, ThreadBasicInformation, &basic, sizeof basic, NULL))
            return false;
    } while (!basic.tib && basic.exit_status == (NTSTATUS)STILL_ACTIVE);
    uint32_t start;
    if (NtQueryInformationThread(handle, ThreadQuerySetWin32StartAddress, &start, sizeof start, NULL))
        return false;
    *thread = (struct thread){.handle = handle, .id = basic.thread_id, .start = start, .tib = basic.tib};
    return true;
}

static bool Sampler_PutExeHash(void)
{
    FILE *exe = fopen(_pgmptr, "rb");
    if (!exe)
        return false;
    BCRYPT_ALG_HANDLE algorithm = NULL;
    BCRYPT_HASH_HANDLE hash = NULL;
    UCHAR bytes[4096];
    bool ok = !BCryptOpenAlgorithmProvider(&algorithm, BCRYPT_SHA256_ALGORITHM, NULL, 0) &&
              !BCryptCreateHash(algorithm, &hash, NULL, 0, NULL, 0, 0);
    while (ok && !feof(exe))
        ok = !BCryptHashData(hash, bytes, fread(bytes, 1, sizeof bytes, exe), 0) && !ferror(exe);
    ok = ok && !BCryptFinishHash(hash, bytes, 32, 0) && fwrite(bytes, 32, 1, sampler.capture) == 1;
    BCryptDestroyHash(hash);
    BCryptCloseAlgorithmProvider(algorithm, 0);
    (void)fclose(exe);
    return ok;
}

static bool Sampler_PutModules(void)
{
    HANDLE process = GetCurrentProcess();
    HMODULE modules[MAX_MODULES];
    DWORD size;
    if (!EnumProcessModules(process, modules, sizeof modules, &size) || size > sizeof modules)
        return false;
    Sampler_Put(size / sizeof(HMODULE), 4);
    for (size_t i = 0; i < size / sizeof(HMODULE); i++) {
        MODULEINFO info;
        char name[MAX_PATH];
        const DWORD length = GetModuleBaseNameA(process, modules[i], name, sizeof name);
        if (!length || !GetModuleInformation(process, modules[i], &info, sizeof info))
            return false;
        Sampler_Put((uintptr_t)modules[i], 4);
        Sampler_Put(info.SizeOfImage, 4);
        Sampler_Put(length, 2);
        (void)fputs(name, sampler.capture);
        if (sampler.stacks)
            (void)fprintf(sampler.stacks, "module %x %s\n", (uintptr_t)modules[i], name);
    }
    return true;
}

// The linker puts all the code in the first section.
static void Sampler_PutCodeRange(const IMAGE_DOS_HEADER *exe)
{
    const IMAGE_NT_HEADERS *headers = (const void *)((const char *)exe + exe->e_lfanew);
    const IMAGE_SECTION_HEADER *text = IMAGE_FIRST_SECTION(headers);
    sampler.code_start = (uintptr_t)exe + text->VirtualAddress;
    sampler.code_end = sampler.code_start + text->Misc.VirtualSize;
    Sampler_Put(1, 4);
    Sampler_Put(sampler.code_start, 4);
    Sampler_Put(sampler.code_end, 4);
}

static bool Sampler_PutHeader(void)
{
    const void *exe = GetModuleHandleA(NULL);
    (void)fputs("M2SAMPLE", sampler.capture);
    Sampler_Put(2, 4);
    if (!Sampler_PutExeHash())
        return false;
    Sampler_Put((uintptr_t)exe, 4);
    Sampler_Put(Sampler_Ask(QueryPerformanceFrequency), 8);
    Sampler_Put(PERIOD_US, 4);
    Sampler_Put(sampler.threads[0].id, 4);
    Sampler_Put(sampler.thread_count, 4);
    for (size_t i = 0; i < sampler.thread_count; i++) {
        Sampler_Put(sampler.threads[i].id, 4);
        Sampler_Put(sampler.threads[i].start, 4);
    }
    if (!Sampler_PutModules())
        return false;
    Sampler_PutCodeRange(exe);
    return true;
}

// The stopped thread may hold any lock, so nothing here allocates or writes a file.
static bool Sampler_Snap(const struct thread *thread, struct snapshot *snapshot)
{
    if (SuspendThread(thread->handle) == (DWORD)-1)
        return false;
    snapshot->context.ContextFlags = CONTEXT_CONTROL | CONTEXT_INTEGER;
    const bool ok = GetThreadContext(thread->handle, &snapshot->context);
    const uintptr_t esp = snapshot->context.Esp;
    size_t depth = 0;
    if (ok && esp >= (uintptr_t)thread->tib->StackLimit && esp < (uintptr_t)thread->tib->StackBase) {
        depth = ((uintptr_t)thread->tib->StackBase - esp) / 4;
        memcpy(snapshot->words, (const uint32_t *)thread->tib->StackBase - depth, 4 * min(depth, SCAN_WORDS));
    }
    ResumeThread(thread->handle);
    snapshot->word_count = min(depth, SCAN_WORDS);
    snapshot->flags = depth > SCAN_WORDS ? FLAG_SCAN_LIMIT : 0;
    return ok;
}

static void Sampler_PutWholeStack(uint32_t tick, uint32_t id, const struct snapshot *snapshot)
{
    const CONTEXT *c = &snapshot->context;
    (void)fprintf(sampler.stacks, "sample %x %x %lx %lx %lx %lx %lx %lx %lx %lx %lx %x\n", tick, id, c->Eip,
                  c->Eax, c->Ecx, c->Edx, c->Ebx, c->Esp, c->Ebp, c->Esi, c->Edi, 4 * snapshot->word_count);
    (void)fwrite(snapshot->words, 4, snapshot->word_count, sampler.stacks);
}

static void Sampler_PutRecord(uint32_t tick, uint32_t frame, uint32_t id, struct snapshot *snapshot)
{
    size_t kept = 0;
    for (size_t i = 0; i < snapshot->word_count; i++)
        if (snapshot->words[i] >= sampler.code_start && snapshot->words[i] < sampler.code_end)
            snapshot->words[kept++] = snapshot->words[i];
    Sampler_Put(Sampler_Ask(QueryPerformanceCounter), 8);
    Sampler_Put(tick, 4);
    Sampler_Put(frame, 4);
    Sampler_Put(id, 4);
    Sampler_Put(snapshot->context.Eip, 4);
    Sampler_Put(kept, 2);
    Sampler_Put(snapshot->flags, 2);
    (void)fwrite(snapshot->words, 4, kept, sampler.capture);
}

static void Sampler_Tick(uint32_t tick)
{
    static struct snapshot snapshot;
    const uint32_t frame = *sampler.frame;
    for (struct thread *thread = sampler.threads; thread < sampler.threads + sampler.thread_count; thread++) {
        if (thread->exited)
            continue;
        if (Sampler_Snap(thread, &snapshot)) {
            if (sampler.stacks)
                Sampler_PutWholeStack(tick, thread->id, &snapshot);
            Sampler_PutRecord(tick, frame, thread->id, &snapshot);
        } else if (WaitForSingleObject(thread->handle, 0) == WAIT_OBJECT_0) {
            thread->exited = true;
            snapshot = (struct snapshot){.flags = FLAG_EXITED};
            Sampler_PutRecord(tick, frame, thread->id, &snapshot);
        }
    }
}

static DWORD WINAPI Sampler_Thread(void *unused)
{
    (void)unused;
    if (sampler.stacks)
        (void)fprintf(sampler.stacks, "root %x\n", (uintptr_t)__builtin_return_address(0));
    const uint64_t per_second = Sampler_Ask(QueryPerformanceFrequency);
    uint64_t due = Sampler_Ask(QueryPerformanceCounter);
    for (uint32_t tick = 0; !sampler.stopping; tick++) {
        Sampler_Tick(tick);
        const uint64_t now = Sampler_Ask(QueryPerformanceCounter);
        // A late tick is not made up for: a burst would count one moment several times.
        due = max(now, due + per_second * PERIOD_US / 1000000);
        Sleep((DWORD)(((due - now) * 1000 + per_second / 2) / per_second));
    }
    return 0;
}

// The buffer holds a whole run, because writing to the disk would make ticks late.
static FILE *Sampler_Open(const char *path)
{
    FILE *file = fopen(path, "wb");
    if (file)
        (void)setvbuf(file, NULL, _IOFBF, FILE_BUFFER_SIZE);
    return file;
}

bool Sampler_Start(const HANDLE *threads, size_t count, const volatile uint32_t *frame,
                   const char *capture_path, const char *stacks_path)
{
    if (count > MAX_THREADS)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!Sampler_Describe(threads[i], &sampler.threads[i]))
            return false;
    sampler.thread_count = count;
    sampler.frame = frame;
    sampler.capture = Sampler_Open(capture_path);
    sampler.stacks = stacks_path ? Sampler_Open(stacks_path) : NULL;
    if (!sampler.capture || (stacks_path && !sampler.stacks) || !Sampler_PutHeader())
        return false;
    sampler.worker = CreateThread(NULL, 0, Sampler_Thread, NULL, 0, NULL);
    return sampler.worker != NULL;
}

static bool Sampler_Close(FILE *file)
{
    const bool written = !ferror(file);
    return fclose(file) == 0 && written;
}

bool Sampler_Stop(void)
{
    InterlockedExchange(&sampler.stopping, TRUE);
    WaitForSingleObject(sampler.worker, INFINITE);
    const bool stacks_written = !sampler.stacks || Sampler_Close(sampler.stacks);
    return Sampler_Close(sampler.capture) && stacks_written;
}
