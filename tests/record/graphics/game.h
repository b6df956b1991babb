// The loop that the test games share. Their arguments are API FRAMES FPS STUTTERS.
//
// A game draws so many frames, at most FPS a second unless that is 0. Spread among them are stutters of
// 100 ms in Assets_Load. At the end it prints its own count and rate.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NAMED __attribute__((noinline))

enum { WIDTH = 320, HEIGHT = 240 };

#ifdef _WIN32
static double now_ms(void)
{
    LARGE_INTEGER count, rate;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&rate);
    return 1e3 * (double)count.QuadPart / (double)rate.QuadPart;
}

static void sleep_ms(double ms)
{
    Sleep((DWORD)ms);
}
#else
static double now_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e3 * (double)time.tv_sec + (double)time.tv_nsec / 1e6;
}

static void sleep_ms(double ms)
{
    nanosleep(&(struct timespec){0, (long)(ms * 1e6)}, NULL);
}
#endif

static volatile unsigned state;

static inline __attribute__((always_inline)) void work_for(double ms)
{
    for (const double end = now_ms() + ms; now_ms() < end;)
        for (unsigned i = 0; i < 20000; i++)
            state = state * 33 + i;
}

NAMED static void World_Update(double period_ms)
{
    work_for(period_ms / 8);
}

NAMED static void Assets_Load(void)
{
    work_for(100);
}

NAMED static int Game_Run(char **argv, void (*draw)(int frame))
{
    const long frames = strtol(argv[2], NULL, 10), fps = strtol(argv[3], NULL, 10);
    const long planned = strtol(argv[4], NULL, 10), spacing = frames / (planned + 1);
    const double period_ms = fps ? 1e3 / (double)fps : 0;
    double first_ms = 0, last_ms = 0;
    long stutters = 0;
    for (int frame = 0; frame < frames; frame++) {
        const double start_ms = now_ms();
        World_Update(period_ms);
        if (stutters < planned && frame == (stutters + 1) * spacing) {
            Assets_Load();
            stutters++;
        }
        draw(frame);
        last_ms = now_ms();
        if (frame == 0)
            first_ms = last_ms;
        if (last_ms < start_ms + period_ms)
            sleep_ms(start_ms + period_ms - last_ms);
    }
    printf("drew %ld frames at %.2f fps with %ld stutters\n", frames,
           1e3 * (double)(frames - 1) / (last_ms - first_ms), stutters);
    // The last frames are still on their way to the screen.
    sleep_ms(50);
    return 0;
}
