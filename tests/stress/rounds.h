// What the hostile programs share. Each repeats one round of work until the file `stop` exists, and then
// prints the round's answer. It fails as soon as a round gives another answer than the first did.
#ifndef PROFSTREAM_TESTS_STRESS_ROUNDS_H
#define PROFSTREAM_TESTS_STRESS_ROUNDS_H

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define REQUIRE(condition) require(condition, #condition)

enum { SHORT_THREADS = 8, CROWD = 250, LIBRARIES = 300, LEVELS = 6000 };

struct scenario {
    const char *name;
    uint32_t (*round)(void);
};

volatile uint32_t frame_count;

static void require(int holds, const char *condition)
{
    if (holds)
        return;
    printf("fault: %s (errno %d)\n", condition, errno);
    fflush(stdout);
    _exit(1);
}

APART void present(void)
{
    frame_count++;
}

APART uint32_t compute(uint32_t steps)
{
    volatile uint32_t state = steps;
    while (steps-- > 0)
        state = state * 1664525 + 1013904223;
    return state;
}

// LEVELS of these take more stack than the recorder reads.
APART uint32_t descend(uint32_t levels) // NOLINT(misc-no-recursion)
{
    volatile uint32_t room[64];
    room[0] = levels;
    const uint32_t below = levels > 0 ? descend(levels - 1) : compute(3000000);
    return below + room[0];
}

static uint32_t recursion(void)
{
    return descend(LEVELS);
}

static int must_stop(void)
{
    return access("stop", F_OK) == 0;
}

static _Noreturn void repeat(uint32_t (*round)(void))
{
    const uint32_t answer = round();
    FILE *ready = fopen("ready", "w");
    REQUIRE(ready && fclose(ready) == 0);
    while (!must_stop()) {
        present();
        REQUIRE(round() == answer);
    }
    printf("answer %lu\n", (unsigned long)answer);
    exit(0);
}

static _Noreturn void play(const struct scenario *scenarios, const char *name)
{
    for (; scenarios->name; scenarios++)
        if (strcmp(scenarios->name, name) == 0)
            repeat(scenarios->round);
    exit(2);
}

#endif
