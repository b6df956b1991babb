// Choosing which of a process's present functions to watch, and which of their calls are video frames.
//
// A process may have more of these functions than there are breakpoints, and one frame may pass through
// several: SDL_RenderPresent calls glXSwapBuffers. So the calls of only one function count. It is the first
// to be called, until one of an outer layer is. Arriving in mid-frame, we might see these calls:
//
//     glXSwapBuffers   SDL_RenderPresent   glXSwapBuffers   SDL_RenderPresent   glXSwapBuffers
//     frame 1          frame 2                              frame 3
//
// After a few frames the other functions are no longer watched, since every hit costs the program time. If
// the chosen one falls silent they are watched again, and one that is called several times running takes
// over, as when a game goes from its launch screen to its real renderer.
#ifndef PROFSTREAM_RECORD_FRAMES_FRAME_CHOICE_H
#define PROFSTREAM_RECORD_FRAMES_FRAME_CHOICE_H

#include "breakpoints.h"
#include "present.h"

// Zeroed, it is ready.
struct ps_frame_choice {
    struct ps_present_list functions;
    struct ps_present_function chosen;       // its address is 0 while there is none
    uint32_t runs[PS_MAX_PRESENT_FUNCTIONS]; // each function's calls since the last frame
    uint64_t frames, last_frame_us;
    uint64_t steady_frames; // since the last silence or change
};

void ps_frame_choice_set_functions(struct ps_frame_choice *choice, const struct ps_present_list *functions);

// Says whether the hit is a frame. If so, `frames` is its number, and `chosen` its function.
bool ps_frame_choice_judge(struct ps_frame_choice *choice, const struct ps_hit *hit);

// Fills `addresses` with the functions to watch now, and then zeros.
void ps_frame_choice_watch(const struct ps_frame_choice *choice, uint64_t now_us,
                           uint64_t addresses[PS_BREAKPOINTS]);

// For how long the answer of ps_frame_choice_watch holds, if there is more than one function.
enum { PS_FRAME_CHOICE_TURN_US = 20000 };

#endif
