// How long a stay in one call must be for a stall, given all the stays in that call.
#ifndef PROFSTREAM_PROFILE_FRAMES_STAY_LIMIT_H
#define PROFSTREAM_PROFILE_FRAMES_STAY_LIMIT_H

#include <stddef.h>
#include <stdint.h>

// So many stays in a call lasted for so many ticks.
struct ps_stay_bin {
    uint64_t call, ticks, count;
};

struct ps_stays {
    uint64_t of_one_tick;
    const struct ps_stay_bin *bins; // the longer ones, shortest first
    size_t bin_count;               // at least 1
};

// Counts the stays of at least `least` ticks, which is 2 or more, and of fewer than `end`.
uint64_t ps_stays_between(const struct ps_stays *stays, uint64_t least, uint64_t end);

// Returns the ticks of the shortest stall, which are at least `least`. The thread has `all_ticks`.
uint64_t ps_stays_limit(const struct ps_stays *stays, uint64_t least, uint64_t all_ticks);

#endif
