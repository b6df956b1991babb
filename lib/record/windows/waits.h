// Where the system calls lie that do nothing but block.
#ifndef PROFSTREAM_RECORD_WINDOWS_WAITS_H
#define PROFSTREAM_RECORD_WINDOWS_WAITS_H

#include "../recording.h"

#include "profstream/stream/waits.h"

enum { PS_WAIT_COUNT = sizeof(const char *[]){PS_WINDOWS_WAITS} / sizeof(const char *) };

// Zeroed, it knows none.
struct ps_waits {
    struct ps_code_range stubs[PS_WAIT_COUNT];
    struct ps_code_range shared_return; // where every system call returns to on 32-bit Windows
};

// Learns those of a module of the target.
void ps_waits_learn(struct ps_waits *waits, const struct ps_module *module);

bool ps_waits_include(const struct ps_waits *waits, const struct ps_thread_state *state);

#endif
