// Picking the words that unwinding needs out of a copy of a stack. profstream(5) describes their kinds.
#ifndef PROFSTREAM_RECORD_WORDS_H
#define PROFSTREAM_RECORD_WORDS_H

#include "recording.h"

// Zeroed, it knows of no code.
struct ps_word_filter {
    struct ps_code_range *ranges; // sorted, and apart
    size_t range_count;
    uint64_t *words;
    uint32_t *offsets;
};

void ps_word_filter_free(struct ps_word_filter *filter);
void ps_word_filter_set(struct ps_word_filter *filter, const struct ps_code_range *ranges, size_t count);

// Says whether there is code at the address, and it is in no module.
bool ps_word_filter_is_anonymous(const struct ps_word_filter *filter, uint64_t address);

// Sets the sample's words and offsets, which last until the next scan, and flags it if there were too many.
void ps_word_filter_scan(struct ps_word_filter *filter, const struct ps_stack_copy *stack,
                         const struct ps_recorded_program *program, struct ps_sample *sample);

#endif
