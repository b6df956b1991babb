// Getting the recorder a processor in time for each tick, on a machine that has none to spare. It gains no
// larger share of one, so none of this needs privilege.
#ifndef PROFSTREAM_RECORD_LINUX_PUNCTUAL_H
#define PROFSTREAM_RECORD_LINUX_PUNCTUAL_H

#include "children.h"

struct ps_punctual;

// Serves the calling thread. A process that it starts afterwards would inherit its short time slice. Returns
// NULL if the system cannot help, which the calls below accept. While the thread is late, it is also kept
// from deadlocking with an exec: see ps_children_unblock_exec.
struct ps_punctual *ps_punctual_start(struct ps_children *children);
void ps_punctual_stop(struct ps_punctual *punctual);

// Says that the thread needs no processor until ps_clock_us reaches `due_us`. From then to the next call, it
// is taken to need one.
void ps_punctual_rest(struct ps_punctual *punctual, uint64_t due_us);

#endif
