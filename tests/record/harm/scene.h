// What the programs in this folder share. Each takes a scene's name, and plays rounds of it. It makes the
// file `ready` after the first, and ends when the file `stop` appears. It prints each fault as it finds it,
// and "played" at the end.
#ifndef PROFSTREAM_TESTS_SCENE_H
#define PROFSTREAM_TESTS_SCENE_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, used))

struct scene {
    const char *name;
    void (*prepare)(void);
    void (*round)(void);
};

static inline void expect(const char *what, long long found, long long wanted)
{
    if (found == wanted)
        return;
    printf("fault: %s gave %lld, not %lld (errno %d)\n", what, found, wanted, errno);
    fflush(stdout);
}

// For what the scene needs, as opposed to what it tests.
static inline void require(bool ok, const char *what)
{
    if (ok)
        return;
    perror(what);
    exit(2);
}

KEEP static void think(int steps)
{
    for (volatile int step = 0; step < steps; step++)
        continue;
}

static inline bool must_stop(void)
{
    return access("stop", F_OK) == 0;
}

KEEP static int play(const struct scene *scene, const char *name)
{
    while (scene->name && strcmp(scene->name, name) != 0)
        scene++;
    require(scene->name, name);
    scene->prepare();
    scene->round();
    FILE *ready = fopen("ready", "w");
    require(ready && fclose(ready) == 0, "ready");
    while (!must_stop()) {
        scene->round();
        think(20000);
    }
    puts("played");
    return 0;
}

#endif
