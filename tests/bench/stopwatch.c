// A library to preload into an SDL game. For each byte that comes on descriptor 7, it writes to descriptor 8
// the microseconds that the next FRAMES frames took.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <poll.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { ORDERS = 7, TIMES = 8, FRAMES = 20 };

static long long clock_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

void SDL_GL_SwapWindow(void *window);

void SDL_GL_SwapWindow(void *window)
{
    static void (*swap)(void *);
    static long long start_us;
    static int frames_left;
    if (!swap)
        swap = (void (*)(void *))dlsym(RTLD_NEXT, "SDL_GL_SwapWindow");
    swap(window);

    char order;
    if (frames_left > 0) {
        if (--frames_left == 0)
            dprintf(TIMES, "took %lld\n", clock_us() - start_us);
    } else if (poll(&(struct pollfd){.fd = ORDERS, .events = POLLIN}, 1, 0) == 1 &&
               read(ORDERS, &order, 1) == 1) {
        frames_left = FRAMES;
        start_us = clock_us();
    }
}
