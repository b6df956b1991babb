// workload ROUNDS WAITERS: do a fixed amount of arithmetic beside threads that wait, and print the
// microseconds that it took.
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static void *wait_for_ever(void *unused)
{
    pause();
    return unused;
}

static int64_t clock_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    pthread_t thread;
    for (long waiters = strtol(argv[2], NULL, 10); waiters > 0; waiters--)
        pthread_create(&thread, NULL, wait_for_ever, NULL);
    const int64_t start_us = clock_us();
    uint64_t state = 1;
    for (long long rounds = strtoll(argv[1], NULL, 10); rounds > 0; rounds--)
        state = (state ^ state >> 29) * 6364136223846793005U + 1;
    const volatile uint64_t result = state;
    printf("took %lld\n", (long long)(clock_us() - start_us));
    return result == 0;
}
