// The process being recorded. Each back end defines these calls, which all come from one thread.
#ifndef PROFSTREAM_RECORD_TARGET_H
#define PROFSTREAM_RECORD_TARGET_H

#include "recording.h"

enum ps_target_state {
    PS_TARGET_READY,  // it has a program, and ps_recording_begin was called for it
    PS_TARGET_ABSENT, // not yet, or not just now: try again at the next tick
    PS_TARGET_ENDED,
    PS_TARGET_FAILED, // the error says why, and what to do about it
};

struct ps_target;

// Launches the command, if there is one, with its standard output on our standard error, and starts to catch
// Ctrl-C. `options` outlives the target.
struct ps_target *ps_target_open(const struct ps_record_options *options, struct ps_error *error);

// Leaves the process running, stops catching Ctrl-C, and sets the summary's `fate`, `status` and `child`.
void ps_target_close(struct ps_target *target, struct ps_record_summary *summary);

// Sleeps until ps_clock_us reaches `until_us`. Returns false, at once, if the user has asked to stop.
bool ps_target_wait(struct ps_target *target, uint64_t until_us);

// Comes before each tick. Looks for the process if need be, and gives `recording` any new program and any
// changes to the modules.
enum ps_target_state ps_target_prepare(struct ps_target *target, struct ps_recording *recording,
                                       struct ps_error *error);

// Calls ps_recording_thread for every thread, never while one is stopped. Any state but READY voids the tick.
enum ps_target_state ps_target_sample(struct ps_target *target, struct ps_recording *recording,
                                      struct ps_error *error);

// Returns, once, what has happened that calls for a save of the last seconds, or NULL.
const char *ps_target_cause_to_save(struct ps_target *target);

// Reads all `size` bytes of the process's memory, or returns false.
bool ps_target_read(struct ps_target *target, uint64_t address, void *bytes, size_t size);

#endif
