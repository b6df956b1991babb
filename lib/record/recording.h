// Turns what a back end sees of a process into stream lines, and keeps the summary.
#ifndef PROFSTREAM_RECORD_RECORDING_H
#define PROFSTREAM_RECORD_RECORDING_H

#include "profstream/record/record.h"
#include "profstream/stream/modules.h"

// The most that is copied of one stack: all of a Windows thread's, at the default size.
enum { PS_MAX_STACK_BYTES = 1 << 20 };

struct ps_recording;

// For back ends. Everything passed in is borrowed for the call.

struct ps_recorded_program {
    const char *sha256; // in hex; NULL or empty if unknown
    uint64_t base, preferred_base;
    uint32_t bits;
    uint32_t main_tid; // or 0
    bool is_windows;
    intptr_t memory; // the open /proc/PID/mem, or the process's handle
    uint32_t pid;    // on Linux; otherwise 0
};

struct ps_code_range {
    uint64_t start, end;
    bool is_anonymous; // in no module, such as a hook's trampoline or a JIT compiler's output
};

struct ps_stack_copy {
    struct ps_text bytes; // from `sp` upwards
    uint64_t sp, fp;      // the frame pointer is 0 if it is unknown

    // While a signal's handler runs on a stack of its own, the bytes end with the stack that it interrupted.
    uint64_t interrupted_sp;
    size_t interrupted_length;

    bool keeps_anonymous_code; // false where all memory is executable, so that any pointer would be kept
};

// By ps_clock_us, up to but not including the end.
struct ps_time_range {
    uint64_t start_us, end_us;
};

struct ps_lock_wait {
    uint64_t lock;  // its address
    uint32_t owner; // or 0 if none is known
};

struct ps_thread_state {
    uint32_t tid;
    uint64_t start;   // its entry point, or 0
    const char *name; // or NULL
    uint64_t held_us; // the time that it lost to stops and interrupts

    bool is_late;    // its sample for this tick will come through ps_recording_late_thread
    bool is_refused; // it has no sample, because the system would not let us stop it
    bool is_sampled; // if not, it is only known to be present, and the rest is ignored
    bool is_waiting;
    bool has_run;                // it is known to have had a processor since the previous tick
    bool is_doubtful;            // the modules may be out of date, or it may have moved before the copy
    bool is_cut;                 // the stack goes on past PS_MAX_STACK_BYTES
    struct ps_time_range queued; // at a tick in this range it was ready, but had no processor
    struct ps_lock_wait wait;
    uint64_t serial; // if not 0, a state with the same one has the same stack
    uint64_t ip;
    struct ps_stack_copy stack;
};

// What the recording keeps of one thread. It lies, zeroed at first, in the back end's own table of threads,
// and may be moved.
struct ps_thread_record {
    struct ps_recording *recording;
    uint32_t tid;
    char *name;
    bool was_sampled, is_late;
    uint64_t first_late_tick;

    // The words of its last stack, ready to be written again.
    uint64_t serial, code_version;
    struct ps_buffer words;
    uint64_t word_flags;
};

// The thread has exited, or its capture is over. This leaves the record zeroed.
void ps_thread_record_close(struct ps_thread_record *thread);

// Opens a capture, and forgets the modules and code of any earlier one, whose threads must be closed by now.
void ps_recording_begin(struct ps_recording *recording, const struct ps_recorded_program *program);

// Adds a loaded module, before the threads of a tick. One that is already known is passed over, so all may be
// added again, unless it `is_new`: it has just been loaded, and may be another build.
bool ps_recording_module(struct ps_recording *recording, const struct ps_module *module, bool is_new,
                         struct ps_error *error);

// Replaces the addresses that a stack word must point into to be kept. They may come in any order.
void ps_recording_set_code(struct ps_recording *recording, const struct ps_code_range *ranges, size_t count);

// Adds a thread to this tick.
void ps_recording_thread(struct ps_recording *recording, struct ps_thread_record *thread,
                         const struct ps_thread_state *state);

// Gives the sample for the latest run of past ticks at which a thread was late. Those ticks, and all after
// them, stay open until then, but for no more than a second. At a tick before a module took another's place,
// a sample that points there is doubtful.
void ps_recording_late_thread(struct ps_recording *recording, struct ps_thread_record *thread,
                              const struct ps_thread_state *state);

// Returns when the present tick began, by ps_clock_us.
uint64_t ps_recording_tick_us(const struct ps_recording *recording);

uint64_t ps_recording_tick_number(const struct ps_recording *recording);

// Keeps this tick and those after it open until the next, as a late thread does.
void ps_recording_keep_open(struct ps_recording *recording, uint64_t tick);

// Puts a note before the samples of the present tick, and frees the draft.
void ps_recording_note(struct ps_recording *recording, struct ps_note_draft *note);

// Puts a note about a thread before the samples of a tick, if that is the present one or still open. The
// draft has only its kind and the keys besides `tick` and `tid`.
void ps_recording_thread_note(struct ps_recording *recording, uint32_t tid, uint64_t tick,
                              const struct ps_note_draft *keys);

// Says which function's calls are the frames from now on, and which thread called it, or 0. With no `label`,
// they come from the display.
void ps_recording_frame_source(struct ps_recording *recording, const char *label, uint32_t tid);

struct ps_frame_start {
    uint64_t number, clock_us;
    bool was_hidden; // for some of the time since the frame before, no frame could have been seen
};

// Notes the start of a frame: before the threads of a tick, or after the last tick.
void ps_recording_frame(struct ps_recording *recording, const struct ps_frame_start *frame, bool is_in_tick);

// For the tick loop.

struct ps_ticks;

struct ps_recording *ps_recording_create(const struct ps_record_options *options, struct ps_ticks *ticks,
                                         struct ps_record_summary *summary);
void ps_recording_destroy(struct ps_recording *recording);

// Counts a try that found no program to sample.
void ps_recording_count_absence(struct ps_recording *recording);

// Returns where the frame counter lies in the present program.
uint64_t ps_recording_counter_address(const struct ps_recording *recording);

// `counter` is the frame counter's reading, or NULL. A tick that is started need not be ended.
void ps_recording_start_tick(struct ps_recording *recording, uint64_t now_us, const uint32_t *counter);
void ps_recording_end_tick(struct ps_recording *recording);

// Releases all ticks and the `#recorded` note, if a capture was opened. If the process `has_ended`, so have
// the threads that were closed with it.
void ps_recording_finish(struct ps_recording *recording, bool has_ended);

// Waits until --dump is complete.
bool ps_recording_finish_dump(struct ps_recording *recording, struct ps_error *error);

#endif
