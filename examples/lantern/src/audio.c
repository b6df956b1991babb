// The mixer thread: busy a little and often, and innocent of the stutter.
#include <math.h>

#include "lantern.h"

enum { SAMPLE_RATE = 44100, BLOCK_MS = 20, BLOCK_SIZE = SAMPLE_RATE * BLOCK_MS / 1000, VOICE_COUNT = 32 };

static float echo[BLOCK_SIZE];

static float Audio_Flute(float phase)
{
    return sinf(phase * 6.2831853F);
}

static float Audio_Reed(float phase)
{
    return tanhf(4 * phase - 2);
}

static void Audio_MixVoice(float *block, size_t voice)
{
    static float (*const instruments[])(float) = {Audio_Flute, Audio_Reed};
    static float phases[VOICE_COUNT];
    const float step = 55.0F * (float)(voice + 1) / SAMPLE_RATE;
    for (size_t i = 0; i < BLOCK_SIZE; i++) {
        phases[voice] += phases[voice] < 1 ? step : step - 1;
        block[i] += instruments[voice % COUNT(instruments)](phases[voice]) / VOICE_COUNT;
    }
}

static void Audio_Reverb(const float *block)
{
    for (size_t delay = 1; delay < BLOCK_SIZE; delay += 13)
        for (size_t i = 0; i < BLOCK_SIZE; i++)
            echo[i] = 0.9F * echo[i] + 0.1F * block[(i + delay) % BLOCK_SIZE];
}

static void Audio_MixBlock(void)
{
    float block[BLOCK_SIZE] = {0};
    for (size_t voice = 0; voice < VOICE_COUNT; voice++)
        Audio_MixVoice(block, voice);
    Audio_Reverb(block);
}

DWORD WINAPI Audio_Thread(void *unused)
{
    (void)unused;
    while (!Game_Quitting) {
        Audio_MixBlock();
        Sleep(BLOCK_MS);
    }
    return 0;
}
