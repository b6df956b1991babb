// Hearing from the kernel, through a perf event, of the threads that one thread starts and the code it maps.
#ifndef PROFSTREAM_RECORD_LINUX_CHANGES_H
#define PROFSTREAM_RECORD_LINUX_CHANGES_H

#include "ring.h"

// Zeroed, it is closed.
struct ps_changes {
    struct ps_ring ring;
    int fd; // if the ring is mapped
};

enum ps_change { PS_CHANGE_NONE, PS_CHANGE_THREADS, PS_CHANGE_CODE };

// If it `wakes`, each change makes the descriptor readable, which costs the thread an interrupt. Sets errno
// if it fails.
bool ps_changes_open(struct ps_changes *changes, pid_t tid, bool wakes);
void ps_changes_close(struct ps_changes *changes);

static inline bool ps_changes_are_open(const struct ps_changes *changes)
{
    return changes->ring.control != NULL;
}

// While it is muted, changes are not recorded.
void ps_changes_mute(const struct ps_changes *changes, bool is_muted);

// Returns the greatest kind of change since the last call, with no system call. Code counts as mapped also
// when memory is made executable. What has changed is then read from /proc.
enum ps_change ps_changes_read(struct ps_changes *changes);

#endif
