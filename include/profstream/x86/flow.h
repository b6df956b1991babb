// Following generated code onward from one instruction. Such code has no file, no tables and no known starts
// of functions, so all that can be learnt of it lies ahead of the instruction.
#ifndef PROFSTREAM_X86_FLOW_H
#define PROFSTREAM_X86_FLOW_H

#include "profstream/image/frame_rule.h"

#include <stddef.h>

struct ps_flow_source {
    // Returns how many bytes it read, which is 0 where there is no generated code.
    size_t (*read)(const void *context, uint64_t address, uint8_t *bytes, size_t size);
    const void *context;
    uint32_t bits;
};

struct ps_flow {
    // The address that stands for all of the same function or loop. It is that of the function's return; or
    // in code that never returns, such as a tracing compiler's, that of the jump which ends the loop.
    uint64_t region;
    struct ps_frame_rule rule; // of the kind PS_RULE_NONE unless the way to a return shows the frame
    bool never_returns;
};

struct ps_flow ps_follow_flow(const struct ps_flow_source *source, uint64_t address);

#endif
