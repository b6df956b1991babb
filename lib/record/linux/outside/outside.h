// Notes on what holds a thread up from outside its process: a file, a peer, the kernel or a rival for its
// processor. They need no privilege and stop nobody.
#ifndef PROFSTREAM_RECORD_LINUX_OUTSIDE_OUTSIDE_H
#define PROFSTREAM_RECORD_LINUX_OUTSIDE_OUTSIDE_H

#include "../threads/threads.h"

struct ps_outside;

struct ps_outside *ps_outside_create(pid_t pid);
void ps_outside_destroy(struct ps_outside *outside);

// Comes at each tick, once the threads are sampled and before they are emitted.
void ps_outside_note(struct ps_outside *outside, const struct ps_threads *threads,
                     struct ps_recording *recording);

#endif
