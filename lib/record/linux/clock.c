// The clocks on Linux.
#include "clock.h"

#include "../system.h"

#include <time.h>

static uint64_t read_clock_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

uint64_t ps_clock_us(void)
{
    return read_clock_us(CLOCK_MONOTONIC);
}

uint64_t ps_clock_unix_us(void)
{
    return read_clock_us(CLOCK_REALTIME);
}

uint64_t ps_clock_process_cpu_us(void)
{
    return read_clock_us(CLOCK_PROCESS_CPUTIME_ID);
}

uint64_t ps_clock_uptime_us(void)
{
    return read_clock_us(CLOCK_BOOTTIME);
}

uint64_t ps_clock_own_cpu_us(void)
{
    return read_clock_us(CLOCK_THREAD_CPUTIME_ID);
}
