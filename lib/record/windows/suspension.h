// Suspending threads so that they run on if the recorder is killed.
#ifndef PROFSTREAM_RECORD_WINDOWS_SUSPENSION_H
#define PROFSTREAM_RECORD_WINDOWS_SUSPENSION_H

#include "win32.h"

// The recorder runs as its own watchdog if this is its first argument, and a process id the second.
#define PS_WATCHDOG_OPTION "--watchdog-of"

// A second process, which outlives this one just long enough to resume a thread.
struct ps_watchdog;

// Returns once it is watching. It lasts as long as this process.
struct ps_watchdog *ps_watchdog_start(struct ps_error *error);

// What the watchdog does. Returns its exit status.
int ps_watchdog_run(uint32_t recorder_pid);

// One thread, and how to suspend it.
struct ps_suspension {
    HANDLE thread; // borrowed
    uint32_t tid;
    struct ps_watchdog *watchdog;
    HANDLE state_change; // or NULL
    uint32_t own_count;  // of its program's suspensions, as last seen
};

struct ps_suspension ps_suspension_open(HANDLE thread, uint32_t tid, struct ps_watchdog *watchdog);
void ps_suspension_close(const struct ps_suspension *suspension);

// Only one thread may be suspended at a time. Beginning sets `own_count`.
bool ps_suspension_begin(struct ps_suspension *suspension);
void ps_suspension_end(const struct ps_suspension *suspension);

#endif
