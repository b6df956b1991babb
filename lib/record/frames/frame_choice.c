// Choosing which present functions to watch, and which of their calls are video frames.
#include "frame_choice.h"

#include "profstream/base/alloc.h"

enum {
    SILENCE_US = 100000,
    SETTLING_FRAMES = 8,
    // A render thread may present a few queued frames while the game stalls, which must not be enough.
    TAKEOVER_CALLS = 6,
};

// Returns the function's place in the list, or the list's length.
static size_t place_of(const struct ps_frame_choice *choice, uint64_t address)
{
    size_t place = 0;
    while (place < choice->functions.count && choice->functions.items[place].address != address)
        place++;
    return place;
}

void ps_frame_choice_set_functions(struct ps_frame_choice *choice, const struct ps_present_list *functions)
{
    choice->functions = *functions;
    choice->steady_frames = 0;
    memset(choice->runs, 0, sizeof choice->runs);
    if (place_of(choice, choice->chosen.address) == functions->count)
        choice->chosen.address = 0;
}

static bool is_silent(const struct ps_frame_choice *choice, uint64_t now_us)
{
    return !choice->chosen.address || now_us > choice->last_frame_us + SILENCE_US;
}

bool ps_frame_choice_judge(struct ps_frame_choice *choice, const struct ps_hit *hit)
{
    const size_t place = place_of(choice, hit->address);
    if (place == choice->functions.count)
        return false;
    const struct ps_present_function *function = &choice->functions.items[place];
    const uint64_t us = hit->ns / 1000;
    if (hit->address == choice->chosen.address) {
        choice->steady_frames = is_silent(choice, us) ? 0 : choice->steady_frames + 1;
        choice->frames += hit->lost + 1;
    } else {
        const bool is_outer = !choice->chosen.address || function->layer < choice->chosen.layer;
        if (++choice->runs[place] < TAKEOVER_CALLS && !is_outer)
            return false;
        choice->chosen = *function;
        choice->steady_frames = 0;
        choice->frames += choice->runs[place];
    }
    memset(choice->runs, 0, sizeof choice->runs);
    // One thread's hit may reach us after another's later one.
    choice->last_frame_us = PS_MAX(choice->last_frame_us, us);
    return true;
}

void ps_frame_choice_watch(const struct ps_frame_choice *choice, uint64_t now_us,
                           uint64_t addresses[PS_BREAKPOINTS])
{
    enum { LAST = PS_BREAKPOINTS - 1 };
    uint64_t wanted[PS_MAX_PRESENT_FUNCTIONS + 1] = {choice->chosen.address};
    size_t count = choice->chosen.address ? 1 : 0;
    const bool is_settled = !is_silent(choice, now_us) && choice->steady_frames >= SETTLING_FRAMES;
    for (size_t i = 0; !is_settled && i < choice->functions.count; i++)
        if (choice->functions.items[i].address != choice->chosen.address)
            wanted[count++] = choice->functions.items[i].address;
    memcpy(addresses, wanted, PS_BREAKPOINTS * sizeof *addresses);
    // The least likely functions take turns in the last breakpoint.
    if (count > PS_BREAKPOINTS && is_silent(choice, now_us))
        addresses[LAST] = wanted[LAST + now_us / PS_FRAME_CHOICE_TURN_US % (count - LAST)];
}
