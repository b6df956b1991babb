// What the parts of Lantern, a game with no window and no player, share.
#ifndef LANTERN_H
#define LANTERN_H

#include <stdbool.h>
#include <stdint.h>
#include <windows.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum { WORLD_SIDE = 256, BODY_COUNT = 900, TEXTURE_SIDE = 512 };

struct body {
    float x, y, speed_x, speed_y, radius;
};

// Frames finished so far: the counter that a recorder reads.
extern volatile uint32_t Game_FrameCount;
// Set once, to ask the other threads to return.
extern volatile LONG Game_Quitting;

// Seconds since an arbitrary moment.
double Game_Clock(void);
// Steps a generator, and returns a number in [0, 1).
float Game_Random(uint32_t *seed);

// The main thread's work. Only that thread touches the bodies.
extern struct body Physics_Bodies[BODY_COUNT];
void Physics_Init(void);
void Physics_Step(float seconds);
void Actor_Think(struct body *self);
void Actor_UpdateAll(void);
void Script_Init(void);
void Script_Update(void);
void Render_Scene(void);
void Render_Present(void);

// Guards Streamer_Texture.
extern CRITICAL_SECTION Streamer_Lock;
extern uint8_t Streamer_Texture[TEXTURE_SIDE * TEXTURE_SIDE];
void Streamer_Init(void);
// Asks for a new texture, and returns at once.
void Streamer_Request(void);

DWORD WINAPI Streamer_Thread(void *unused);
DWORD WINAPI Audio_Thread(void *unused);
DWORD WINAPI Loader_Thread(void *unused);

#endif
