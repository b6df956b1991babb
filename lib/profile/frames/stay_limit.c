// Finding a call's usual stay. A stall is three times as long.
#include "stay_limit.h"

#include "profstream/base/alloc.h"
#include "profstream/base/figures.h"

#include <math.h>
#include <stdbool.h>

enum { TIMES_USUAL = 3 };

uint64_t ps_stays_between(const struct ps_stays *stays, uint64_t least, uint64_t end)
{
    uint64_t count = 0;
    for (size_t i = 0; i < stays->bin_count; i++)
        count += stays->bins[i].ticks >= least && stays->bins[i].ticks < end ? stays->bins[i].count : 0;
    return count;
}

static uint64_t ticks_in(const struct ps_stays *stays)
{
    uint64_t ticks = stays->of_one_tick;
    for (size_t i = 0; i < stays->bin_count; i++)
        ticks += stays->bins[i].count * stays->bins[i].ticks;
    return ticks;
}

// Returns the longest stay below `limit`, apart from a few strays.
static uint64_t usual_below(const struct ps_stays *stays, uint64_t limit)
{
    double strays = sqrt((double)(stays->of_one_tick + ps_stays_between(stays, 2, limit))) / 4;
    for (size_t i = stays->bin_count; i-- > 0;) {
        strays -= stays->bins[i].ticks < limit ? (double)stays->bins[i].count : 0;
        if (strays < 0)
            return stays->bins[i].ticks;
    }
    return 1;
}

// Ticks often miss the moments between the stays of a function that has much of the time, and join them. Its
// long stays are then usual, unless they are a small part of it. Returns that usual length, or else 0.
static uint64_t usual_if_common(const struct ps_stays *stays, uint64_t all_ticks)
{
    enum { COMMON_PERCENT = 40, TICKS_FOR_EACH_STALLED = 5 };
    const uint64_t ticks = ticks_in(stays);
    if (ps_percent(ticks - stays->bins[stays->bin_count - 1].ticks, all_ticks) < COMMON_PERCENT)
        return 0;
    uint64_t longer = 0;
    for (size_t i = stays->bin_count; i-- > 0;) {
        longer += stays->bins[i].count * stays->bins[i].ticks;
        if (longer > ticks / TICKS_FOR_EACH_STALLED)
            return stays->bins[i].ticks;
    }
    return 1;
}

// A call that is seldom seen, and then mostly for long, has no usual stay to be held against.
static bool only_stalls(const struct ps_stays *stays, uint64_t limit, uint64_t all_ticks)
{
    const uint64_t brief = stays->of_one_tick + ps_stays_between(stays, 2, limit / 2 + 1);
    const uint64_t stalls = ps_stays_between(stays, limit, UINT64_MAX);
    return stalls >= PS_MAX(brief, 2) && stalls < all_ticks / 16 && ticks_in(stays) < all_ticks / 6;
}

uint64_t ps_stays_limit(const struct ps_stays *stays, uint64_t least, uint64_t all_ticks)
{
    if (only_stalls(stays, PS_MAX(least, 2), all_ticks))
        return PS_MAX(least, 2);
    uint64_t limit = PS_MAX(least, 4), usual = usual_if_common(stays, all_ticks);
    do {
        limit = PS_MAX(limit, TIMES_USUAL * usual);
        usual = usual_below(stays, limit);
    } while (TIMES_USUAL * usual > limit);
    // Stalls stand apart. If stays just below the limit are as common, those just above it are chance too.
    const bool stands_apart =
        ps_stays_between(stays, limit / 2 + 1, limit) <= ps_stays_between(stays, limit, 2 * limit) / 2;
    return stands_apart ? limit : 2 * limit;
}
