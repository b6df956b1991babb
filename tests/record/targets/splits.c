// A program whose profile is known. The main thread calls leaf 70:30 from heavy and light, and a second
// thread waits 80% of the time. It runs until there is a file `enough`.
//
// The second thread keeps accounts by the wall clock, so its share holds on a loaded machine too. The two
// take turns to be busy, since a recorder that is short of a core misses more ticks while both are.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef _WIN32
#include <windows.h>
#else
#include <pthread.h>
#include <time.h>
#endif

// Neither inlined nor cloned, and each stores its result, so that no call becomes a jump.
#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif

enum { MOST_ROUNDS = 240, WAIT_MS = 200, LEAST_STEPS = 50000 };

static volatile uint32_t main_result, worker_result;
static volatile int worker_is_done, worker_wants_turn;

#ifdef _WIN32
static SRWLOCK turn = SRWLOCK_INIT;
#define TAKE_TURN() AcquireSRWLockExclusive(&turn)
#define END_TURN() ReleaseSRWLockExclusive(&turn)
#else
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
#define TAKE_TURN() pthread_mutex_lock(&turn)
#define END_TURN() pthread_mutex_unlock(&turn)
#endif

static int64_t now_us(void)
{
#ifdef _WIN32
    LARGE_INTEGER count, rate;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&rate);
    return (int64_t)((double)count.QuadPart * 1e6 / (double)rate.QuadPart);
#else
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000 + time.tv_nsec / 1000;
#endif
}

// Its length varies, so that it cannot fall into step with the ticks.
static APART uint32_t leaf(uint32_t state)
{
    for (uint32_t steps = LEAST_STEPS + (state >> 16); steps > 0; steps--)
        state = (state ^ state >> 7) * 1664525 + 1013904223;
    return state;
}

static APART void heavy(void)
{
    main_result = leaf(main_result) + 7;
}

static APART void light(void)
{
    main_result = leaf(main_result) + 3;
}

static APART void rest(void)
{
#ifdef _WIN32
    Sleep(WAIT_MS);
#else
    nanosleep(&(struct timespec){.tv_nsec = WAIT_MS * 1000000L}, NULL);
#endif
    worker_result++;
}

static APART void work(int64_t until_us)
{
    TAKE_TURN();
    worker_wants_turn = 1;
    while (now_us() < until_us)
        for (int i = 0; i < LEAST_STEPS; i++)
            worker_result++;
    END_TURN();
    worker_wants_turn = 0;
}

static APART void worker(void)
{
    const int64_t start_us = now_us();
    int64_t waited_us = 0;
    for (int round = 0; round < MOST_ROUNDS && remove("enough") != 0; round++) {
        const int64_t before_us = now_us();
        rest();
        waited_us += now_us() - before_us;
        work(start_us + waited_us * 5 / 4);
    }
    worker_is_done = 1;
}

#ifdef _WIN32
static DWORD WINAPI run_worker(void *unused)
#else
static void *run_worker(void *unused)
#endif
{
    (void)unused;
    worker();
    return 0;
}

int main(void)
{
#ifdef _WIN32
    if (!CreateThread(NULL, 0, run_worker, NULL, 0, NULL))
        return EXIT_FAILURE;
#else
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_worker, NULL) != 0)
        return EXIT_FAILURE;
#endif
    for (uint32_t call = 0; !worker_is_done; call++) {
        if (worker_wants_turn) {
            TAKE_TURN();
            END_TURN();
        }
        if (call % 10 < 7)
            heavy();
        else
            light();
    }
    return EXIT_SUCCESS;
}
