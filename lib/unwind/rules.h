// The rule that leads from an instruction's stack frame to its caller's.
#ifndef PROFSTREAM_UNWIND_RULES_H
#define PROFSTREAM_UNWIND_RULES_H

#include "profstream/unwind/module_cache.h"

struct ps_rule_query {
    struct ps_module_cache *module;
    const struct ps_function_node *function; // or NULL
    uint64_t va;                             // within the instruction
    bool is_ip;                              // otherwise the instruction is a call that is under way
    struct ps_frame_rule from_code;          // what the stack heights say
};

struct ps_frame_rule ps_find_rule(const struct ps_rule_query *query);

// Says whether the system starts every thread in this function.
bool ps_starts_threads(const struct ps_function_node *function);

#endif
