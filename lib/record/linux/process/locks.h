// Finding the lock that a blocked thread waits for, where the lock records its owner.
#ifndef PROFSTREAM_RECORD_LINUX_PROCESS_LOCKS_H
#define PROFSTREAM_RECORD_LINUX_PROCESS_LOCKS_H

#include "call.h"
#include "space.h"

// Each returns a zeroed wait if it finds none. Memory can look like a lock by chance, so the caller must
// check that the owner is one of the process's threads.

// For a glibc mutex. The owner is a Unix id, as the process itself sees it.
struct ps_lock_wait ps_mutex_wait(const struct ps_space *space, uint32_t bits,
                                  const struct ps_system_call *call);

// For a CRITICAL_SECTION under Wine, given the thread's Windows side. The ids are Windows ids.
struct ps_lock_wait ps_critical_section_wait(const struct ps_space *space, uint32_t bits, uint32_t tid,
                                             uint64_t ip, struct ps_text stack);

#endif
