// The texture streamer, and the planted stutter: it compresses while it holds the renderer's lock.
#include "lantern.h"

enum { WINDOW = 96, MIN_MATCH = 3, MAX_MATCH = 255, IDLE_WAIT_MS = 100 };

CRITICAL_SECTION Streamer_Lock;
uint8_t Streamer_Texture[TEXTURE_SIDE * TEXTURE_SIDE];

static HANDLE requested;
static volatile size_t cached_bytes;

void Streamer_Init(void)
{
    InitializeCriticalSection(&Streamer_Lock);
    requested = CreateEventA(NULL, FALSE, FALSE, NULL);
}

void Streamer_Request(void)
{
    SetEvent(requested);
}

static void Texture_Generate(uint32_t seed)
{
    for (size_t i = 0; i < sizeof Streamer_Texture; i++)
        Streamer_Texture[i] = (uint8_t)(i / TEXTURE_SIDE + (size_t)(Game_Random(&seed) * 12));
}

static size_t Texture_LongestMatch(size_t at)
{
    const uint8_t *here = Streamer_Texture + at;
    const size_t left = sizeof Streamer_Texture - at;
    size_t longest = 0;
    for (size_t back = 1; back <= WINDOW && back <= at; back++) {
        size_t length = 0;
        while (length < left && length < MAX_MATCH && here[length] == (here - back)[length])
            length++;
        if (length > longest)
            longest = length;
    }
    return longest;
}

// Returns the texture's size under LZ77, at a byte for a literal and two for a match.
static size_t Texture_Compress(void)
{
    size_t size = 0;
    for (size_t at = 0; at < sizeof Streamer_Texture;) {
        const size_t length = Texture_LongestMatch(at);
        size += length < MIN_MATCH ? 1 : 2;
        at += length < MIN_MATCH ? 1 : length;
    }
    return size;
}

static void Streamer_LoadTexture(void)
{
    EnterCriticalSection(&Streamer_Lock);
    Texture_Generate(Game_FrameCount);
    // The bug: this only reads the texture, and belongs after the lock is released.
    cached_bytes += Texture_Compress();
    LeaveCriticalSection(&Streamer_Lock);
}

DWORD WINAPI Streamer_Thread(void *unused)
{
    (void)unused;
    while (!Game_Quitting)
        if (WaitForSingleObject(requested, IDLE_WAIT_MS) == WAIT_OBJECT_0)
            Streamer_LoadTexture();
    return 0;
}
