// A copy of where one thread is, and of its stack.
#ifndef PROFSTREAM_RECORD_LINUX_COPY_H
#define PROFSTREAM_RECORD_LINUX_COPY_H

#include "threads.h"

// Zeroed, it holds nothing.
struct ps_thread_copy {
    struct ps_thread_state state;
    struct ps_buffer stack;
    bool is_windows;     // it shows the thread's Windows side
    bool is_end_guessed; // the stack lay in no mapping that we knew
    bool is_simple;      // it is the one stack that the registers point into
};

// Reads the stack of a thread that is blocked or stopped.
void ps_thread_copy_read(struct ps_thread_copy *copy, struct ps_threads *threads,
                         const struct ps_wine_thread *windows, struct ps_thread_position position);

// Takes the bytes that the kernel copied from the stack pointer upwards. Returns false if they may not be
// all that a reading would give, since the rest has changed by now. The copy is then marked as cut, if it is.
bool ps_thread_copy_adopt(struct ps_thread_copy *copy, struct ps_threads *threads,
                          const struct ps_wine_thread *windows, struct ps_thread_position position,
                          struct ps_text bytes);

// Completes the copy's state. The mappings must have been read again first, if it saw an unknown address.
void ps_thread_copy_finish(struct ps_thread_copy *copy, const struct ps_threads *threads);

#endif
