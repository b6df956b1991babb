// Tracing every path through a function, to gather what its instructions say about the stack's height.
#ifndef PROFSTREAM_ANALYSIS_TRACE_H
#define PROFSTREAM_ANALYSIS_TRACE_H

#include "profstream/image/unwind_tables.h"
#include "stack_effects.h"

// An instruction. Its index is also that of the unknown height before it.
struct ps_traced {
    uint32_t rva;
    uint8_t length; // 0 if it was not decoded
    bool is_indirect_call;
    uint32_t next;              // the index of the instruction after such a call, or 0
    struct ps_path_state state; // on the first path that reached it
};

struct ps_trace {
    struct ps_traced *instructions;
    uint32_t count;
    size_t capacity;
    struct ps_constraint *constraints;
    size_t constraint_count, constraint_capacity;
};

// The trace may run through code outside the function, such as its distant pieces, but stays in its
// part, which must have code.
struct ps_trace ps_trace_function(struct ps_callees *callees, struct ps_unwind_tables *tables,
                                  const struct ps_function *function);
void ps_trace_free(struct ps_trace *trace);

#endif
