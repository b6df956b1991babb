// The thread that builds the terrain in the first second or so, and then exits.
#include <stdlib.h>

#include "lantern.h"

enum { CHUNK_COUNT = 60, CHUNK_POINTS = 1 << 15, DISK_WAIT_MS = 15 };

static volatile float median_heights[CHUNK_COUNT];

// Midpoint displacement between heights[0] and heights[span].
static void Loader_Subdivide(float *heights, size_t span, uint32_t *seed)
{
    if (span < 2)
        return;
    const size_t half = span / 2;
    heights[half] = (heights[0] + heights[span]) / 2 + (Game_Random(seed) - 0.5F) * (float)span;
    Loader_Subdivide(heights, half, seed);
    Loader_Subdivide(heights + half, half, seed);
}

static int Loader_CompareHeights(const void *first, const void *second)
{
    const float gap = *(const float *)first - *(const float *)second;
    return (gap > 0) - (gap < 0);
}

static void Loader_BuildChunk(uint32_t chunk)
{
    float *heights = calloc(CHUNK_POINTS + 1, sizeof *heights);
    if (!heights)
        return;
    uint32_t seed = chunk;
    Loader_Subdivide(heights, CHUNK_POINTS, &seed);
    qsort(heights, CHUNK_POINTS, sizeof *heights, Loader_CompareHeights);
    median_heights[chunk] = heights[CHUNK_POINTS / 2];
    free(heights);
}

DWORD WINAPI Loader_Thread(void *unused)
{
    (void)unused;
    for (uint32_t chunk = 0; chunk < CHUNK_COUNT && !Game_Quitting; chunk++) {
        Sleep(DISK_WAIT_MS);
        Loader_BuildChunk(chunk);
    }
    return 0;
}
