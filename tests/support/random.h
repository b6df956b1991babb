// Seeded random numbers (SplitMix64), the same on every system.
#ifndef PROFSTREAM_TESTS_RANDOM_H
#define PROFSTREAM_TESTS_RANDOM_H

#include <stdint.h>

static inline uint64_t random_next(uint64_t *seed)
{
    uint64_t mixed = *seed += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ mixed >> 31;
}

// Under `bound`, or 0 if that is 0.
static inline uint64_t random_below(uint64_t *seed, uint64_t bound)
{
    return bound ? random_next(seed) % bound : 0;
}

// Numbers of every length are equally likely.
static inline uint64_t random_any_width(uint64_t *seed)
{
    const uint64_t shift = random_below(seed, 64);
    return random_next(seed) >> shift;
}

#endif
