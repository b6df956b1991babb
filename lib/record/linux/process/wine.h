// Finding the Windows side of a thread that runs under Wine.
#ifndef PROFSTREAM_RECORD_LINUX_PROCESS_WINE_H
#define PROFSTREAM_RECORD_LINUX_PROCESS_WINE_H

#include "space.h"

struct ps_wine {
    uint32_t bits;         // of Wine's loader; 0 in a native process
    uint32_t program_bits; // fewer under the new WoW64
};

// Where a thread is. The frame pointer is 0 if it is not known.
struct ps_position {
    uint64_t ip, sp, fp;
};

// A process's memory, and an earlier copy of a part of it, which is believed where it reaches.
struct ps_memory {
    int file;
    uint64_t start;
    struct ps_text copy;
};

// Says whether a file of this name is Wine's loader, or the preloader that stands in for it.
bool ps_wine_is_loader(struct ps_text name);

// Returns the Windows id in the thread environment block (TEB) at this address, or 0 if there is none.
uint32_t ps_wine_thread_id(const struct ps_wine *wine, int memory, uint64_t teb);

// Says whether the stack pointer is on one of the stacks of this TEB's thread.
bool ps_wine_owns_stack(const struct ps_wine *wine, const struct ps_space *space, uint64_t teb, uint64_t sp);

enum ps_wine_side {
    PS_WINE_NO_SIDE, // it has no Windows side just now
    PS_WINE_IN_CODE,
    PS_WINE_IN_SIGNAL,
    PS_WINE_IN_CALL,
};

// Moves `position` to where the thread left its Windows code, if it has, and sets the end of its Windows
// stack. Given a zeroed position, it finds the thread's last call.
enum ps_wine_side ps_wine_locate(const struct ps_wine *wine, const struct ps_memory *memory, uint64_t teb,
                                 struct ps_position *position, uint64_t *stack_end);

// Returns a hash of the registers with which the thread last called Wine's Unix side.
uint64_t ps_wine_call_hash(const struct ps_wine *wine, const struct ps_memory *memory, uint64_t teb);

enum ps_wine_layout {
    PS_WINE_UNKNOWN,   // none of the layouts that we know leads to the thread's Windows code
    PS_WINE_TOO_EARLY, // the process has run no Windows code yet
    PS_WINE_KNOWN,
};

enum ps_wine_layout ps_wine_check_layout(const struct ps_wine *wine, const struct ps_space *space,
                                         uint64_t teb);

// Says whether a Windows debugger has the thread's process. Wine starts its own when a program crashes.
bool ps_wine_is_debugged(const struct ps_wine *wine, const struct ps_space *space, uint64_t teb);

#endif
