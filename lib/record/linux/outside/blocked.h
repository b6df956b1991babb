// Finding the file or the process that a blocked thread waits for.
#ifndef PROFSTREAM_RECORD_LINUX_OUTSIDE_BLOCKED_H
#define PROFSTREAM_RECORD_LINUX_OUTSIDE_BLOCKED_H

#include "../threads/threads.h"
#include "peers.h"

// Adds the keys of an `#io` note, and returns false if there is nothing to say. `has_lasted` says that the
// thread was in this same wait at an earlier tick.
bool ps_blocked_describe(const struct ps_process *process, const struct ps_live_thread *thread,
                         bool has_lasted, struct ps_peers *peers, struct ps_buffer *scratch,
                         struct ps_note_draft *note);

#endif
