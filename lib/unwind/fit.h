// How well a return address fits as the caller of a frame, by what the code says of its call.
#ifndef PROFSTREAM_UNWIND_FIT_H
#define PROFSTREAM_UNWIND_FIT_H

#include "profstream/unwind/candidate.h"

enum ps_fit {
    PS_FIT_IMPOSSIBLE, // unless the code was changed while it ran, as a hook does
    PS_FIT_POSSIBLE,   // through a pointer, or nothing is known
    PS_FIT_PROVED,     // the call names the function, or one that jumps to it
};

enum ps_fit ps_fit_of(const struct ps_candidate *site, const struct ps_candidate *inner);

#endif
