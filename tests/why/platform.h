// What the planted games need of Linux or Windows. The calls that wait are macros, so that a stack shows the
// game's function and then the system's.
#define _GNU_SOURCE
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAMED __attribute__((noinline))
#define FRAME_MS (1000.0 / 60)

#ifdef _WIN32
#include <windows.h>

#define THREAD(name) static NAMED DWORD WINAPI name(__attribute__((unused)) void *unused)
#define START(name) CreateThread(NULL, 0, name, NULL, 0, NULL)
#define PAUSE(ms) Sleep((DWORD)(ms))
#define SIGNAL(event) ReleaseSemaphore(event, 1, NULL)
#define AWAIT(event) WaitForSingleObject(event, INFINITE)
#define LOCK() EnterCriticalSection(&assets)
#define UNLOCK() LeaveCriticalSection(&assets)
#define READ(byte) ReadFile(disk[0], byte, 1, &(DWORD){0}, NULL)
#define WRITE(byte) WriteFile(disk[1], byte, 1, &(DWORD){0}, NULL)

typedef HANDLE event;
static CRITICAL_SECTION assets;
static HANDLE disk[2];

static inline void make_event(event *made)
{
    *made = CreateSemaphoreA(NULL, 0, 1000, NULL);
}

static bool set_up(bool on_one_processor)
{
    InitializeCriticalSection(&assets);
    if (on_one_processor)
        SetProcessAffinityMask(GetCurrentProcess(), 1);
    return CreatePipe(&disk[0], &disk[1], NULL, 0);
}

static double now_ms(void)
{
    LARGE_INTEGER count, rate;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&rate);
    return 1e3 * (double)count.QuadPart / (double)rate.QuadPart;
}
#else
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <time.h>
#include <unistd.h>

#define THREAD(name) static NAMED void *name(__attribute__((unused)) void *unused)
#define START(name) pthread_create(&(pthread_t){0}, NULL, name, NULL)
#define PAUSE(ms) usleep((useconds_t)(1000 * (ms)))
#define SIGNAL(event) sem_post(&(event))
#define AWAIT(event) sem_wait(&(event))
#define LOCK() pthread_mutex_lock(&assets)
#define UNLOCK() pthread_mutex_unlock(&assets)
#define READ(byte) read(disk[0], byte, 1)
#define WRITE(byte) write(disk[1], byte, 1)

typedef sem_t event;
static pthread_mutex_t assets = PTHREAD_MUTEX_INITIALIZER;
static int disk[2];

static inline void make_event(event *made)
{
    sem_init(made, 0, 0);
}

static bool set_up(bool on_one_processor)
{
    if (on_one_processor)
        sched_setaffinity(0, sizeof(cpu_set_t), &(cpu_set_t){{1}});
    return pipe(disk) == 0;
}

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + (double)now.tv_nsec / 1e6;
}
#endif

static volatile uint32_t sink;

static inline __attribute__((always_inline)) void compute(double ms)
{
    for (const double end = now_ms() + ms; now_ms() < end;)
        for (uint32_t i = 0; i < 20000; i++)
            sink += i;
}

#define WORK(name, ms)                                                                                       \
    static NAMED void name(void)                                                                             \
    {                                                                                                        \
        compute(ms);                                                                                         \
    }
