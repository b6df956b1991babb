// Splitting a slow frame into the parts in which the subject took longer than usual.
#ifndef PROFSTREAM_VIEWS_WHY_PARTS_H
#define PROFSTREAM_VIEWS_WHY_PARTS_H

#include "model.h"

// The samples of one tick that shows the subject.
struct ps_frame_step {
    const struct ps_logged_sample *first, *end, *subject;
    const struct ps_logged_sample *culprit; // for critical_path.c to fill; or NULL
    uint32_t part;                          // or PS_NO_ID
};

struct ps_part {
    enum ps_cause_kind kind;
    uint32_t key;          // the function that grew or waited; PS_NO_ID for a lack of CPU
    uint32_t ticks, spins; // in the latter a waiting thread ran, or had woken to look
    uint32_t blocked;      // ticks in a call that no other thread ends
    double extra;          // in samples
};

enum { PS_MOST_PARTS = 16 };

struct ps_parts {
    const struct ps_why *why;
    struct ps_function_growth *functions; // by label

    // The present frame.
    const struct ps_logged_frame *frame;
    double seen_us, sample_us; // the time that its samples can speak for, and that each stands for
    struct ps_frame_step *steps;
    size_t step_count, step_capacity;
    struct ps_part items[PS_MOST_PARTS];
    uint32_t count;
};

struct ps_parts ps_parts_start(const struct ps_why *why);
void ps_parts_end(struct ps_parts *parts);

// Go through all slow frames twice. The first pass `learns` what one frame leaves in doubt.
void ps_parts_split(struct ps_parts *parts, const struct ps_logged_frame *frame, bool learns);

// Says whether a sample's thread only lets time pass: it yields, or keeps waking from a sleep.
bool ps_parts_is_polling(const struct ps_parts *parts, const struct ps_logged_sample *sample);

// Says whether a sample waits for something that is no thread of the program: time, a
// file or another process.
bool ps_parts_is_blocked(const struct ps_parts *parts, const struct ps_logged_sample *sample);

// Returns the innermost of the program's functions, or the call out of it if there is none.
static inline uint32_t ps_site_of(const struct ps_short_stack *stack)
{
    return stack->labels[ps_own_depth(stack) > 0 ? ps_own_depth(stack) - 1 : 0];
}

#endif
