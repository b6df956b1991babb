// Sleeping until the next tick, and hearing the user's request to stop.
#ifndef PROFSTREAM_RECORD_WINDOWS_PACE_H
#define PROFSTREAM_RECORD_WINDOWS_PACE_H

#include "win32.h"

struct ps_pace {
    HANDLE timer; // of high resolution, or NULL
};

// Between these two, neither Ctrl-C nor a closing console ends the process.
void ps_pace_start(struct ps_pace *pace);
void ps_pace_end(struct ps_pace *pace);

// As ps_target_wait.
bool ps_pace_wait(const struct ps_pace *pace, uint64_t until_us);

#endif
