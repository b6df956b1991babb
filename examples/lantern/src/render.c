// A software renderer, and the frame limiter.
#include <math.h>
#include <string.h>

#include "lantern.h"

enum { FRAMES_PER_SECOND = 60, TILE_SIDE = 4, LANTERN_COUNT = 12 };

static uint8_t ground[WORLD_SIDE][WORLD_SIDE];
static uint8_t screen[WORLD_SIDE][WORLD_SIDE];

// The victim of the stutter: it needs the lock for microseconds, and may wait for it for several frames.
static void Render_BindTextures(void)
{
    EnterCriticalSection(&Streamer_Lock);
    for (size_t y = 0; y < WORLD_SIDE; y++)
        memcpy(ground[y], &Streamer_Texture[y * TEXTURE_SIDE], WORLD_SIDE);
    LeaveCriticalSection(&Streamer_Lock);
}

static float Render_LightAt(int x, int y)
{
    float light = 0;
    for (const struct body *lantern = Physics_Bodies; lantern < Physics_Bodies + LANTERN_COUNT; lantern++) {
        const float dx = lantern->x - (float)x;
        const float dy = lantern->y - (float)y;
        light += lantern->radius / sqrtf(25 + dx * dx + dy * dy);
    }
    return light / (1 + light);
}

static void Render_ShadeTile(int left, int top)
{
    const int light = (int)(256 * Render_LightAt(left, top));
    for (int y = top; y < top + TILE_SIDE; y++)
        for (int x = left; x < left + TILE_SIDE; x++)
            screen[y][x] = (uint8_t)((screen[y][x] + ground[y][x] * light / 256) / 2);
}

static void Render_Quadrant(int left, int top, int side)
{
    if (side == TILE_SIDE) {
        Render_ShadeTile(left, top);
        return;
    }
    const int half = side / 2;
    for (int i = 0; i < 4; i++)
        Render_Quadrant(left + i % 2 * half, top + i / 2 * half, half);
}

static void Render_DrawSprite(const struct body *body)
{
    const int radius = (int)body->radius;
    for (int dy = -radius; dy <= radius; dy++)
        for (int dx = -radius; dx <= radius; dx++)
            if (dx * dx + dy * dy <= radius * radius)
                screen[((int)body->y + dy) & (WORLD_SIDE - 1)][((int)body->x + dx) & (WORLD_SIDE - 1)] /= 2;
}

void Render_Scene(void)
{
    Render_BindTextures();
    Render_Quadrant(0, 0, WORLD_SIDE);
    for (size_t i = 0; i < BODY_COUNT; i++)
        Render_DrawSprite(&Physics_Bodies[i]);
}

// Sleeps away what is left of the frame, as a wait for the display would.
void Render_Present(void)
{
    static double due;
    const double now = Game_Clock();
    if (now < due)
        Sleep((DWORD)((due - now) * 1000));
    due = fmax(now, due) + 1.0 / FRAMES_PER_SECOND;
}
