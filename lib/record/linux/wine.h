// Finding the Windows side of a thread that runs under Wine.
#ifndef PROFSTREAM_RECORD_LINUX_WINE_H
#define PROFSTREAM_RECORD_LINUX_WINE_H

#include "hold.h"
#include "space.h"

struct ps_wine {
    uint32_t bits;         // of Wine's loader; 0 in a native process
    uint32_t program_bits; // fewer under the new WoW64
};

// Where a thread is. All but the first two are 0 if they are not known.
struct ps_thread_position {
    uint64_t ip, sp, fp, stack_end, thread_pointer;
};

struct ps_wine_thread {
    uint64_t teb; // or 0
    uint32_t tid;
};

// Says whether a file of this name is Wine's loader, or the preloader that stands in for it.
bool ps_wine_is_loader(struct ps_text name);

// Sets `thread` if the registers lead to a TEB that is the thread's own: a new thread starts with its
// creator's, and one that a Unix library made keeps it.
void ps_wine_identify(const struct ps_wine *wine, const struct ps_space *space,
                      const struct ps_registers *registers, bool is_main, struct ps_wine_thread *thread);

// Moves `position` to where the thread left its Windows code, if it has, and sets the end of its Windows
// stack. Returns false, with no change, if it has no Windows side just now.
bool ps_wine_locate(const struct ps_wine *wine, const struct ps_space *space,
                    const struct ps_wine_thread *thread, struct ps_thread_position *position);

enum ps_wine_layout {
    PS_WINE_UNKNOWN,   // none of the layouts that we know leads to the thread's Windows code
    PS_WINE_TOO_EARLY, // the process has run no Windows code yet
    PS_WINE_KNOWN,
};

enum ps_wine_layout ps_wine_check_layout(const struct ps_wine *wine, const struct ps_space *space,
                                         const struct ps_wine_thread *thread);

// Says whether a Windows debugger has the thread's process. Wine starts its own when a program crashes.
bool ps_wine_is_debugged(const struct ps_wine *wine, const struct ps_space *space,
                         const struct ps_wine_thread *thread);

#endif
