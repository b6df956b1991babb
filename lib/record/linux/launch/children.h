// The recorder as a parent: the command that it launches, and the signals that it waits for.
#ifndef PROFSTREAM_RECORD_LINUX_LAUNCH_CHILDREN_H
#define PROFSTREAM_RECORD_LINUX_LAUNCH_CHILDREN_H

#include "profstream/record/record.h"

#include <signal.h>
#include <sys/types.h>

struct ps_children {
    pid_t command; // or 0
    enum ps_command_fate fate;
    uint32_t status;
    bool are_all_gone;
    bool is_interrupted; // the user wants the recording to end
    bool wants_pause;    // the user typed Ctrl-Z, or our job used the terminal from the background
    bool wants_save;     // the user sent SIGUSR1
    sigset_t caught, mask_before;
};

// Starts to catch signals, and launches `command` unless it is NULL. Close it even after a failure.
bool ps_children_open(struct ps_children *children, const char *const *command, struct ps_error *error);
void ps_children_close(struct ps_children *children);

// Sleeps until `until_us`, or until the user interrupts or wants a pause, and then reaps what has ended.
void ps_children_wait(struct ps_children *children, uint64_t until_us);

#endif
