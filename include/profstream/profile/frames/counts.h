// Counting samples by thread and function, and by what the thread was doing. One set of counts stands for one
// sort of moment, such as the ordinary frames, so that it can be held against another.
#ifndef PROFSTREAM_PROFILE_FRAMES_COUNTS_H
#define PROFSTREAM_PROFILE_FRAMES_COUNTS_H

#include "profstream/base/map.h"

enum ps_activity {
    PS_RUNNING,
    PS_QUEUED,
    PS_BLOCKED, // in a sleep, or in input or output
    PS_WAITING, // in any other wait, which another thread may be about to end
    PS_ACTIVITIES,
};

// Stands for the subject thread, whichever id it has in each capture.
#define PS_SUBJECT_THREAD (UINT32_MAX - 1)

// One thread's stack, cut down by ps_stack_trim, with each function once.
struct ps_short_stack {
    uint32_t thread;        // its index in the overview, or PS_SUBJECT_THREAD
    uint32_t depth;         // at least 1
    const uint32_t *labels; // outermost first
    bool ends_outside;      // the last label is a call out of the program
};

// Returns how many of the labels are the program's functions, with the calls that lead to them.
static inline uint32_t ps_own_depth(const struct ps_short_stack *stack)
{
    return stack->depth - stack->ends_outside;
}

// The end of a stack, which tells one wait from another. A short stack leaves PS_NO_ID at the front.
struct ps_wait_site {
    uint32_t thread, labels[4];
};

struct ps_wait_site ps_wait_site_of(const struct ps_short_stack *stack);

// The label PS_NO_ID stands for the whole thread.
struct ps_function_key {
    uint32_t thread, label;
};

struct ps_function_count {
    uint64_t samples[PS_ACTIVITIES]; // with the function anywhere on the stack
    uint64_t leaf_samples;           // running, with it as the innermost
    uint64_t depths;                 // the sum of its places on those stacks
    double us;      // the time that they stand for, with the function among the program's own
    double self_us; // the same, as the innermost of those; for the whole thread, with none
};

// The caller PS_NO_ID stands for the thread's start.
struct ps_call_key {
    uint32_t thread, caller, callee;
};

// Zeroed, it is empty, and counts only functions.
struct ps_stack_counts {
    bool keeps_paths;
    struct ps_map *functions; // from a struct ps_function_key to a struct ps_function_count
    struct ps_map *calls;     // with paths: from a struct ps_call_key to its running samples
    struct ps_map *waits;     // with paths: from a struct ps_wait_site to its samples
};

void ps_stack_counts_free(struct ps_stack_counts *counts);
void ps_stack_counts_clear(struct ps_stack_counts *counts);
void ps_stack_counts_add(struct ps_stack_counts *counts, const struct ps_short_stack *stack,
                         enum ps_activity activity, uint64_t samples, double us);
size_t ps_stack_counts_bytes(const struct ps_stack_counts *counts);

// Returns zeros for a function that was never counted.
struct ps_function_count ps_stack_counts_get(const struct ps_stack_counts *counts, uint32_t thread,
                                             uint32_t label);

// Reads the functions, for `*id` from 0 on, and steps it. Returns false after the last.
bool ps_stack_counts_next(const struct ps_stack_counts *counts, uint32_t *id, struct ps_function_key *key,
                          struct ps_function_count *count);

// The samples in which the thread was running, or ready to.
static inline uint64_t ps_active_samples(struct ps_function_count count)
{
    return count.samples[PS_RUNNING] + count.samples[PS_QUEUED];
}

// Those, and the ones in which it was held up by something that is no other thread.
static inline uint64_t ps_busy_samples(struct ps_function_count count)
{
    return ps_active_samples(count) + count.samples[PS_BLOCKED];
}

static inline uint64_t ps_all_samples(struct ps_function_count count)
{
    return ps_busy_samples(count) + count.samples[PS_WAITING];
}

#endif
