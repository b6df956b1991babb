// A sampler that runs inside the program and writes an M2SAMPLE version 2 capture.
#ifndef SAMPLER_H
#define SAMPLER_H

#include <stdbool.h>
#include <stdint.h>
#include <windows.h>

// Samples `threads`, the main one first, at 250 Hz from a thread of its own, which is not sampled.
// The handles and the counter must outlive Sampler_Stop. Returns false if it could not start.
//
// Unless `stacks_path` is NULL, that file gets what an unwinder needs, as lines with numbers in hex:
//     module BASE NAME
//     root ADDRESS       where every thread's start function returns to
//     sample TICK TID EIP EAX ECX EDX EBX ESP EBP ESI EDI SIZE     followed by SIZE raw bytes from ESP up
bool Sampler_Start(const HANDLE *threads, size_t count, const volatile uint32_t *frame,
                   const char *capture_path, const char *stacks_path);

// Ends the sampling and closes the files. Returns false if a write failed.
bool Sampler_Stop(void);

#endif
