// How to get from one instruction's stack frame to its caller's.
// Unwind tables and stack heights both give this.
#ifndef PROFSTREAM_IMAGE_FRAME_RULE_H
#define PROFSTREAM_IMAGE_FRAME_RULE_H

#include <stdbool.h>
#include <stdint.h>

// A frame that claims to be larger than this is misread.
enum { PS_MAX_FRAME_BYTES = 1 << 28 };

enum ps_rule_kind {
    PS_RULE_NONE,       // nothing is known
    PS_RULE_CALLER,     // a return address leads to the caller
    PS_RULE_OUTERMOST,  // the thread started here
    PS_RULE_DISPATCHER, // a signal or an exception started here, and a saved context leads on. Its IP
                        // lies at least `least` bytes above the stack pointer
};

// What became of the caller's frame pointer.
enum ps_callers_fp { PS_FP_LOST, PS_FP_IN_REGISTER, PS_FP_ON_STACK };

// All distances are in bytes. A rule may give a height, a distance from the frame pointer, both or neither.
struct ps_frame_rule {
    enum ps_rule_kind kind;
    bool is_from_table; // the compiler wrote it down

    // The height is the return address's distance above the stack pointer. It is a range where a callee may
    // have removed its arguments, or the stack was aligned.
    bool has_height;
    bool is_confirmed; // `likely` agrees with every path through the function
    uint32_t least, likely, most;

    bool has_fp;
    int32_t above_fp;  // the return address's distance above the frame pointer
    uint32_t fp_slack; // how much further it may be, if the stack was aligned before the frame was built

    enum ps_callers_fp callers_fp;
    int32_t callers_fp_at; // on the stack, its distance above the return address, which is usually negative
};

static inline void ps_frame_rule_set_height(struct ps_frame_rule *rule, uint32_t height)
{
    rule->has_height = rule->is_confirmed = true;
    rule->least = rule->likely = rule->most = height;
}

static inline bool ps_frame_rules_equal(const struct ps_frame_rule *a, const struct ps_frame_rule *b)
{
    return a->kind == b->kind && a->is_from_table == b->is_from_table && a->has_height == b->has_height &&
           a->is_confirmed == b->is_confirmed && a->least == b->least && a->likely == b->likely &&
           a->most == b->most && a->has_fp == b->has_fp && a->above_fp == b->above_fp &&
           a->fp_slack == b->fp_slack && a->callers_fp == b->callers_fp &&
           a->callers_fp_at == b->callers_fp_at;
}

#endif
