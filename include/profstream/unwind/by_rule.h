// Unwinding by rule, for samples whose words have offsets.
#ifndef PROFSTREAM_UNWIND_BY_RULE_H
#define PROFSTREAM_UNWIND_BY_RULE_H

#include "profstream/unwind/walk.h"

// Every place on the stack is given in bytes above the sample's stack pointer. This stands for none.
#define PS_NOWHERE UINT32_MAX

// A slot of the stack that points into code.
struct ps_code_slot {
    uint64_t address;
    uint32_t offset;
    uint32_t saved_sp, saved_fp;          // if it is the IP of a saved context
    const struct ps_candidate *candidate; // NULL until it is needed
};

// A slot that points further up the stack, as a saved frame pointer does.
struct ps_link_slot {
    uint32_t offset, target;
};

// What the recorder kept of a stack. The slots are in rising order of offset.
struct ps_stack_slots {
    struct ps_code_slot code[PS_MAX_WORDS];
    struct ps_link_slot links[PS_MAX_WORDS];
    uint32_t code_count, link_count;
    uint32_t fp;
    uint32_t bits;     // of the program, or 0 if that is not known
    bool has_all_code; // also the words that point to code in no module

    // Called only for the words that the walk needs, so that a stale word costs no analysis of its module.
    const struct ps_candidate *(*describe)(void *context, uint64_t address, bool is_ip);
    // Returns the function of another module that the call before `site` names, or NULL.
    const struct ps_function_node *(*find_export)(void *context, const struct ps_candidate *site);
    void *context;
};

struct ps_gap_search;

// Room for the searches of one thread.
struct ps_gap_search *ps_gap_search_create(void);
void ps_gap_search_destroy(struct ps_gap_search *search);

// Finds the callers of the walk's IP.
void ps_unwind_by_rule(struct ps_walk *walk, struct ps_stack_slots *stack, struct ps_gap_search *search);

#endif
