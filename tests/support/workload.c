// workload ROUNDS waiting|busy|short THREADS: do a fixed amount of arithmetic twice, and print the
// microseconds that the second took. The first lets a recorder settle.
//
//   waiting  the main thread does it, beside so many threads that wait
//   busy     so many threads share it
//   short    the same, but each thread does a fraction of a millisecond and ends, and then as many new ones
//            start
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

// A frame takes a few milliseconds.
enum { MOST_THREADS = 64, FRAME_ROUNDS = 2000000, SHORT_ROUNDS = 100000 };

static volatile uint64_t result;

// For ps-record --frame-call.
void present(uint64_t state);

__attribute__((noinline, aligned(64))) void present(uint64_t state)
{
    result = state;
}

// A breakpoint slows all the code in its line of the cache, so the loop starts a line of its own.
__attribute__((aligned(64))) static void *compute(void *rounds)
{
    uint64_t state = 1;
    for (long long left = *(const long long *)rounds; left > 0; left -= FRAME_ROUNDS) {
        for (long long i = left < FRAME_ROUNDS ? left : FRAME_ROUNDS; i > 0; i--)
            state = (state ^ state >> 29) * 6364136223846793005U + 1;
        present(state);
    }
    return NULL;
}

static void *wait_for_ever(void *unused)
{
    pause();
    return unused;
}

static void compute_on_threads(long count, long long rounds_each)
{
    pthread_t threads[MOST_THREADS];
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, compute, &rounds_each) != 0)
            abort();
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static int64_t clock_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static bool work(const char *kind, long count, long long rounds)
{
    if (strcmp(kind, "waiting") == 0) {
        compute(&rounds);
    } else if (strcmp(kind, "busy") == 0 && count > 0) {
        compute_on_threads(count, rounds / count);
    } else if (strcmp(kind, "short") == 0 && count > 0) {
        for (; rounds > 0; rounds -= count * SHORT_ROUNDS)
            compute_on_threads(count, SHORT_ROUNDS);
    } else {
        return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    const long long rounds = strtoll(argv[1], NULL, 10);
    const long count = strtol(argv[3], NULL, 10);
    if (count < 0 || count > MOST_THREADS)
        return 2;
    pthread_t thread;
    for (long i = 0; i < count && strcmp(argv[2], "waiting") == 0; i++)
        pthread_create(&thread, NULL, wait_for_ever, NULL);
    if (!work(argv[2], count, rounds))
        return 2;
    const int64_t start_us = clock_us();
    work(argv[2], count, rounds);
    printf("took %lld\n", (long long)(clock_us() - start_us));
    return 0;
}
