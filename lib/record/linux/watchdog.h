// Getting the recorder a processor in time for each tick, on a machine that has none to spare. It gains no
// larger share of one, so none of this needs privilege.
#ifndef PROFSTREAM_RECORD_LINUX_WATCHDOG_H
#define PROFSTREAM_RECORD_LINUX_WATCHDOG_H

#include <stdint.h>

struct ps_watchdog;

// Serves the calling thread. A thread or process that it starts afterwards inherits its short time slice.
// Returns NULL if the system cannot help, which the calls below accept.
struct ps_watchdog *ps_watchdog_start(void);
void ps_watchdog_stop(struct ps_watchdog *watchdog);

// Says that the thread needs no processor until ps_clock_us reaches `due_us`, which may be UINT64_MAX. From
// then to the next call, it is taken to need one.
void ps_watchdog_rest(struct ps_watchdog *watchdog, uint64_t due_us);

#endif
