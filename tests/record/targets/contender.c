// A program, for Linux or Windows, in which one thread holds locks of each kind that records its owner, and
// others wait for them. Two more wait for things that have no owner. It prints `OWNER WAITER LOCK` for each
// lock, then `ready`, and ends after a line of input. Given an argument, the Windows build also has a thread
// that spins.
#define _GNU_SOURCE
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

static atomic_int started;
static unsigned long owner;

static void report(unsigned long waiter, const void *lock)
{
    printf("lock %lu %lu 0x%llx \n", owner, waiter, (unsigned long long)(uintptr_t)lock);
    started++;
}

#ifdef _WIN32
#include <windows.h>

enum { LOCKS = 2 };
static CRITICAL_SECTION locks[LOCKS];
static SRWLOCK slim = SRWLOCK_INIT;

static DWORD WINAPI contend(void *lock)
{
    report(GetCurrentThreadId(), lock);
    EnterCriticalSection(lock);
    return 0;
}

// Both keep the address of a contended lock on their stacks.
static DWORD WINAPI wait_for_slim(void *lock)
{
    void *volatile kept = lock;
    AcquireSRWLockExclusive(&slim);
    return kept != NULL;
}

static DWORD WINAPI doze(void *lock)
{
    void *volatile kept = lock;
    Sleep(INFINITE);
    return kept != NULL;
}

static DWORD WINAPI spin(void *unused)
{
    while (started >= 0)
        continue;
    return unused != NULL;
}

static void start_all(bool spins)
{
    owner = GetCurrentThreadId();
    if (spins)
        CreateThread(NULL, 0, spin, NULL, 0, NULL);
    InitializeCriticalSection(&locks[0]);
    InitializeCriticalSectionEx(&locks[1], 0, CRITICAL_SECTION_NO_DEBUG_INFO);
    AcquireSRWLockExclusive(&slim);
    for (int i = 0; i < LOCKS; i++) {
        EnterCriticalSection(&locks[i]);
        CreateThread(NULL, 0, contend, &locks[i], 0, NULL);
        while (started <= i)
            Sleep(1);
    }
    CreateThread(NULL, 0, wait_for_slim, &locks[1], 0, NULL);
    CreateThread(NULL, 0, doze, &locks[1], 0, NULL);
}

#else
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

enum { PLAIN, RECURSIVE, ROBUST, INHERITING, TIMED, LOCKS };
static pthread_mutex_t locks[LOCKS];

static void *contend(void *lock)
{
    report((unsigned long)gettid(), lock);
    if (lock == &locks[TIMED])
        pthread_mutex_timedlock(lock, &(struct timespec){.tv_sec = time(NULL) + 3600});
    else
        pthread_mutex_lock(lock);
    return NULL;
}

static void *wait_for_condition(void *unused)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&mutex);
    while (!unused)
        pthread_cond_wait(&condition, &mutex);
    return unused;
}

static void *wait_for_semaphore(void *unused)
{
    sem_t semaphore;
    sem_init(&semaphore, 0, 0);
    sem_wait(&semaphore);
    return unused;
}

static void start_all(bool spins)
{
    (void)spins;
    owner = (unsigned long)gettid();
    pthread_t thread;
    for (int i = 0; i < LOCKS; i++) {
        pthread_mutexattr_t kind;
        pthread_mutexattr_init(&kind);
        pthread_mutexattr_settype(&kind, i == RECURSIVE ? PTHREAD_MUTEX_RECURSIVE : PTHREAD_MUTEX_DEFAULT);
        pthread_mutexattr_setrobust(&kind, i == ROBUST ? PTHREAD_MUTEX_ROBUST : PTHREAD_MUTEX_STALLED);
        pthread_mutexattr_setprotocol(&kind, i == INHERITING ? PTHREAD_PRIO_INHERIT : PTHREAD_PRIO_NONE);
        pthread_mutex_init(&locks[i], &kind);
        pthread_mutex_lock(&locks[i]);
        pthread_create(&thread, NULL, contend, &locks[i]);
        while (started <= i)
            usleep(1000);
    }
    pthread_create(&thread, NULL, wait_for_condition, NULL);
    pthread_create(&thread, NULL, wait_for_semaphore, NULL);
}
#endif

int main(int argc, char **argv)
{
    (void)argv;
    start_all(argc > 1);
    puts("ready");
    fflush(stdout);
    return getchar() != '\n';
}
