// planted SECONDS [CAUSE]...: a loop at 60 frames a second, for Linux and Windows, with planted stutters.
//
// At the end it prints what it planted: each cause, how often it struck, and the milliseconds by which those
// frames outlasted an ordinary one, by its own clock. The thread Mixer_Thread is busy throughout the runs
// that name `busy`, and Clock_Thread always wakes twenty times a second. Neither is meant to delay a frame.
#include "platform.h"

enum { COLLECT, LOCKED, JOB, DISK, NAP, STARVE, BUSY, CAUSES, HOGS = 12 };

static struct cause {
    const char *name;
    uint32_t every, first; // in frames
    bool is_on;
    uint32_t count;
    double lost_ms;
} causes[CAUSES] = {
    {.name = "collect", .every = 60, .first = 20}, {.name = "lock", .every = 47, .first = 31},
    {.name = "job", .every = 53, .first = 12},     {.name = "read", .every = 71, .first = 43},
    {.name = "sleep", .every = 41, .first = 27},   {.name = "starve", .every = 67, .first = 37},
    {.name = "busy", .every = 1, .first = 1},
};

volatile uint32_t frame_count;
static volatile bool hogs_may_run;
static event load_asked, load_begun, job_asked, job_done, read_asked, hog_asked;

WORK(Physics_Step, 2.5)
WORK(Render_Scene, 1.5)
WORK(Heap_Mark, 40)
WORK(Heap_Sweep, 25)
WORK(Loader_Inflate, 70)
WORK(Path_Search, 60)
WORK(Mixer_Mix, 3)
WORK(Mixer_Reverb, 2)
WORK(Level_Load, 200)

THREAD(Loader_Thread)
{
    for (;;) {
        AWAIT(load_asked);
        LOCK();
        SIGNAL(load_begun);
        Loader_Inflate();
        UNLOCK();
    }
    return 0;
}

THREAD(Job_Thread)
{
    for (;;) {
        AWAIT(job_asked);
        Path_Search();
        SIGNAL(job_done);
    }
    return 0;
}

// Stands for a slow disk.
THREAD(Disk_Thread)
{
    for (;;) {
        AWAIT(read_asked);
        PAUSE(80);
        sink += (uint32_t)WRITE("x");
    }
    return 0;
}

THREAD(Mixer_Thread)
{
    for (;;) {
        Mixer_Mix();
        Mixer_Reverb();
    }
    return 0;
}

THREAD(Clock_Thread)
{
    for (;;) {
        PAUSE(48);
        compute(2);
    }
    return 0;
}

THREAD(Hog_Thread)
{
    for (;;) {
        AWAIT(hog_asked);
        while (hogs_may_run)
            sink++;
    }
    return 0;
}

static NAMED void Heap_Collect(void)
{
    Heap_Mark();
    Heap_Sweep();
    sink++;
}

static NAMED void Assets_Get(void)
{
    SIGNAL(load_asked);
    AWAIT(load_begun);
    LOCK();
    UNLOCK();
    sink++;
}

static NAMED void Jobs_Finish(void)
{
    SIGNAL(job_asked);
    AWAIT(job_done);
    sink++;
}

static NAMED void Save_Read(void)
{
    char byte;
    SIGNAL(read_asked);
    sink += (uint32_t)READ(&byte);
}

static NAMED void Net_Retry(void)
{
    PAUSE(55);
    sink++;
}

// A frame's usual work, on a processor that is shared with many others.
static NAMED void Crowd_Run(void)
{
    hogs_may_run = true;
    for (int i = 0; i < HOGS; i++)
        SIGNAL(hog_asked);
    compute(90);
    hogs_may_run = false;
}

NAMED void Frame_Present(void)
{
    sink++;
}

static NAMED void Frame_Finish(double start_ms)
{
    const double left_ms = start_ms + FRAME_MS - now_ms();
    if (left_ms > 0)
        PAUSE(left_ms);
    Frame_Present();
    sink++;
}

static NAMED void Game_Frame(bool may_stutter)
{
    static void (*const strike[BUSY])(void) = {Heap_Collect, Assets_Get, Jobs_Finish,
                                               Save_Read,    Net_Retry,  Crowd_Run};
    const double start_ms = now_ms();
    double took_ms[BUSY] = {0}, all_ms = 0;
    Physics_Step();
    for (int i = 0; may_stutter && i < BUSY; i++) {
        if (!causes[i].is_on || frame_count % causes[i].every != causes[i].first)
            continue;
        const double before_ms = now_ms();
        strike[i]();
        took_ms[i] = now_ms() - before_ms;
        all_ms += took_ms[i];
        causes[i].count++;
    }
    Render_Scene();
    Frame_Finish(start_ms);
    for (int i = 0; all_ms > 0 && i < BUSY; i++)
        causes[i].lost_ms += (now_ms() - start_ms - FRAME_MS) * took_ms[i] / all_ms;
}

int main(int argc, char **argv)
{
    for (int i = 2; i < argc; i++)
        for (int k = 0; k < CAUSES; k++)
            causes[k].is_on |= strcmp(argv[i], causes[k].name) == 0;
    if (argc < 2 || !set_up(causes[STARVE].is_on))
        return 2;
    event *const events[] = {&load_asked, &load_begun, &job_asked, &job_done, &read_asked, &hog_asked};
    for (size_t i = 0; i < sizeof events / sizeof events[0]; i++)
        make_event(events[i]);
    START(Loader_Thread);
    START(Job_Thread);
    START(Disk_Thread);
    START(Clock_Thread);
    if (causes[BUSY].is_on)
        START(Mixer_Thread);
    for (int i = 0; causes[STARVE].is_on && i < HOGS; i++)
        START(Hog_Thread);
    Level_Load();
    Frame_Present();
    // The last frames are ordinary, so that every stutter lies in a whole frame.
    for (const double end_ms = now_ms() + 1000 * strtod(argv[1], NULL); now_ms() < end_ms; frame_count++)
        Game_Frame(true);
    for (int i = 0; i < 6; i++, frame_count++)
        Game_Frame(false);
    for (int i = 0; i < BUSY; i++)
        if (causes[i].is_on)
            printf("planted %s %u %.1f\n", causes[i].name, causes[i].count, causes[i].lost_ms);
    return 0;
}
