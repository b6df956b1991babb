// Recognising the x86 instructions that an address follows.
#ifndef PROFSTREAM_RECORD_LINUX_PROCESS_INSTRUCTIONS_H
#define PROFSTREAM_RECORD_LINUX_PROCESS_INSTRUCTIONS_H

#include <stdbool.h>
#include <stdint.h>

// `end` holds the eight bytes before a supposed return address.
bool ps_ends_in_call(const uint8_t end[8]);

// These take an open /proc/PID/mem.
bool ps_follows_call(int memory, uint64_t address);
bool ps_follows_system_call(int memory, uint64_t address);

#endif
