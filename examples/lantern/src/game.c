// Lantern's start-up and frame loop.
#include <stdio.h>
#include <stdlib.h>

#include "lantern.h"
#include "sampler.h"

enum { FRAMES_PER_TEXTURE = 60, FIRST_TEXTURE_FRAME = 30 };

volatile uint32_t Game_FrameCount;
volatile LONG Game_Quitting;

double Game_Clock(void)
{
    LARGE_INTEGER now;
    LARGE_INTEGER per_second;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&per_second);
    return (double)now.QuadPart / (double)per_second.QuadPart;
}

float Game_Random(uint32_t *seed)
{
    *seed = *seed * 1664525U + 1013904223U;
    return (float)(*seed >> 8) / (float)(1 << 24);
}

static void Game_Update(void)
{
    Script_Update();
    Actor_UpdateAll();
    Physics_Step(1.0F / 60);
}

static void Game_Frame(void)
{
    if (Game_FrameCount % FRAMES_PER_TEXTURE == FIRST_TEXTURE_FRAME)
        Streamer_Request();
    Game_Update();
    Render_Scene();
    Render_Present();
    Game_FrameCount++;
}

static void Game_Run(double seconds)
{
    const double end = Game_Clock() + seconds;
    while (Game_Clock() < end)
        Game_Frame();
}

static int Game_Fail(const char *message, int status)
{
    (void)fprintf(stderr, "lantern: %s\n", message);
    return status;
}

int main(int argc, char **argv)
{
    const double seconds = argc > 1 ? strtod(argv[1], NULL) : 5;
    if (argc > 4 || !(seconds > 0))
        return Game_Fail("usage: lantern [SECONDS [CAPTURE [STACKS]]]", 2);

    Physics_Init();
    Script_Init();
    Streamer_Init();
    const HANDLE threads[] = {
        OpenThread(THREAD_ALL_ACCESS, FALSE, GetCurrentThreadId()),
        CreateThread(NULL, 0, Streamer_Thread, NULL, 0, NULL),
        CreateThread(NULL, 0, Audio_Thread, NULL, 0, NULL),
        CreateThread(NULL, 0, Loader_Thread, NULL, 0, NULL),
    };

    // argv ends in NULL, so argv[3] is NULL when no file for whole stacks is named.
    const bool sampling = argc > 2;
    if (sampling && !Sampler_Start(threads, COUNT(threads), &Game_FrameCount, argv[2], argv[3]))
        return Game_Fail("cannot start the capture", 1);
    Game_Run(seconds);
    const bool written = !sampling || Sampler_Stop();

    InterlockedExchange(&Game_Quitting, TRUE);
    WaitForMultipleObjects(COUNT(threads) - 1, threads + 1, TRUE, INFINITE);
    return written ? 0 : Game_Fail("cannot write the capture", 1);
}
