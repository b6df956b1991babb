// Recognising the registers that a signal or an exception saved on a stack.
#ifndef PROFSTREAM_RECORD_CONTEXTS_H
#define PROFSTREAM_RECORD_CONTEXTS_H

#include "profstream/base/text.h"

struct ps_saved_context {
    uint64_t sp, fp;
};

// Returns the word at `offset` in a copy of a stack, or 0 if the copy ends before it does.
static inline uint64_t ps_stack_word(struct ps_text stack, size_t offset, uint32_t bits)
{
    // The recorder runs beside its target, so their byte order is the same.
    uint64_t word = 0;
    if (offset > stack.length || stack.length - offset < bits / 8)
        return 0;
    if (bits == 64)
        memcpy(&word, stack.bytes + offset, sizeof word);
    else
        memcpy(&word, stack.bytes + offset, sizeof(uint32_t));
    return word;
}

// Says whether the word at `offset` is the IP of a saved context, and if so fills `*context`.
bool ps_saved_context_at(struct ps_text stack, size_t offset, uint32_t bits,
                         struct ps_saved_context *context);

// The same for a signal that took a 64-bit process out of 32-bit code, as under Wine's new WoW64.
bool ps_wow_context_at(struct ps_text stack, size_t offset, struct ps_saved_context *context);

// A signal's handler may run on a stack of its own. Given a copy of the stack from `sp` on, this returns the
// stack pointer of the first saved context that lies outside the copy, or 0.
uint64_t ps_interrupted_stack(struct ps_text stack, uint64_t sp, uint32_t bits);

#endif
