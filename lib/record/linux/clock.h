// The clocks that only the Linux recorder needs. The others are in system.h.
#ifndef PROFSTREAM_RECORD_LINUX_CLOCK_H
#define PROFSTREAM_RECORD_LINUX_CLOCK_H

#include <stdint.h>

// Returns the time since the system started.
uint64_t ps_clock_uptime_us(void);

// Returns the processor time that the calling thread has used.
uint64_t ps_clock_own_cpu_us(void);

#endif
