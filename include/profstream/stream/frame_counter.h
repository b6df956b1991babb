// Turns a program's 32-bit count of video frames into the stream's frame field, which never decreases.
#ifndef PROFSTREAM_STREAM_FRAME_COUNTER_H
#define PROFSTREAM_STREAM_FRAME_COUNTER_H

#include <stdbool.h>
#include <stdint.h>

// Zeroed, it is ready for the first reading.
struct ps_frame_counter {
    bool started;
    uint32_t reading;
    uint64_t frame;
};

// Takes a reading and returns the frame. The count continues when the counter wraps around or is reset.
static inline uint64_t ps_frame_counter_read(struct ps_frame_counter *counter, uint32_t reading)
{
    // A fall is a wrap only when it is a short step forward, modulo 2^32.
    const uint32_t step = reading - counter->reading;
    if (!counter->started || reading >= counter->reading || step < 0x10000)
        counter->frame += step;
    counter->started = true;
    counter->reading = reading;
    return counter->frame;
}

#endif
