// Hardware breakpoints on every thread of a process, through perf_event_open(2). The kernel notes the time of
// a hit and lets the thread go on. No code changes, no signal is sent, and all is undone when we exit.
#ifndef PROFSTREAM_RECORD_FRAMES_BREAKPOINTS_H
#define PROFSTREAM_RECORD_FRAMES_BREAKPOINTS_H

#include "profstream/base/error.h"

#include <stdint.h>
#include <sys/types.h>

// An x86 processor has four.
enum { PS_BREAKPOINTS = 4 };

struct ps_hit {
    uint64_t address;
    uint64_t ns;        // on the clock of ps_clock_us
    uint64_t lost;      // the thread's hits just before this one that found the buffer full
    uint64_t stack_top; // the eight bytes at the stack pointer
    pid_t tid;
    bool is_sample; // no hit, but where the thread was running; only `address` and `ns` are set
};

// Where a breakpoint slows the code beside it, each thread that has one is sampled, this often.
enum { PS_BREAKPOINT_SAMPLE_US = 4000 };

// Returns a descriptor to hold while breakpoints may be wanted, or -1 with errno set if they are forbidden.
// The system's first perf event takes many milliseconds to open, and this one takes that delay.
int ps_breakpoints_probe(void);

// Says what forbids breakpoints, given the errno, and what to do about it. Returns false.
bool ps_breakpoints_explain(int cause, struct ps_error *error);

// Returns what so many hits cost a program, by timing some of our own.
uint64_t ps_breakpoints_cost_us(uint64_t hits);

struct ps_breakpoints;

// The graphics threads are those on which Wine's Direct3D, DXVK and vkd3d-proton present.
struct ps_breakpoints *ps_breakpoints_create(pid_t pid, bool only_graphics_threads);
void ps_breakpoints_destroy(struct ps_breakpoints *breakpoints);

// Takes in the threads that are new.
void ps_breakpoints_list_threads(struct ps_breakpoints *breakpoints);

// Sets the breakpoints of every thread that was listed; an address of 0 turns one off, and if it is the
// first, all the registers are given back. Returns 0, or the errno of a thread that could not have its first.
int ps_breakpoints_set(struct ps_breakpoints *breakpoints, const uint64_t addresses[PS_BREAKPOINTS]);

// Sleeps for up to `ms`, or until the eventfd `wake` is written to or hits are piling up. If it
// `heeds_changes`, it also wakes and returns true when a thread starts or ends. If not, those go untold until
// the next listing. Another thread may call ps_breakpoints_read meanwhile; no other calls may overlap.
bool ps_breakpoints_wait(struct ps_breakpoints *breakpoints, int wake, int ms, bool heeds_changes);

// Returns the hits since the last call, by time. They are valid until the next call of any kind.
const struct ps_hit *ps_breakpoints_read(struct ps_breakpoints *breakpoints, size_t *count);

#endif
