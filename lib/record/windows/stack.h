// Copying the registers and the stack of a thread that is suspended.
#ifndef PROFSTREAM_RECORD_WINDOWS_STACK_H
#define PROFSTREAM_RECORD_WINDOWS_STACK_H

#include "../recording.h"
#include "win32.h"

// What is known of one thread's stack. Set `teb` and zero the rest.
struct ps_stack_bounds {
    uintptr_t teb;
    uintptr_t limit, base;
};

// Sets the state's IP and stack, whose bytes go in `room`, of PS_MAX_STACK_BYTES. Returns false if it cannot.
bool ps_stack_copy(HANDLE process, HANDLE thread, struct ps_stack_bounds *bounds, char *room,
                   struct ps_thread_state *state);

#endif
