// Who called whom: the callers and callees of each function, and the stack of each sample.
#ifndef PROFSTREAM_VIEWS_CALLS_CALLS_H
#define PROFSTREAM_VIEWS_CALLS_CALLS_H

#include "profstream/stream/sink.h"
#include "profstream/table/table.h"

struct ps_calls_options {
    struct ps_table_style style;
    const char *const *functions; // FUNCTION arguments, borrowed; none means all
    size_t function_count;
    bool exact; // keep call sites apart

    bool callers, callees; // the sides to show
    bool leaves;           // count only each sample's innermost call

    uint64_t last; // of traces: how many to keep, or 0 to print each as it comes
};

struct ps_calls;

struct ps_calls *ps_calls_create(const struct ps_calls_options *options);
void ps_calls_destroy(struct ps_calls *calls);

// Takes resolved samples. Memory follows the distinct calls, not the samples or the stacks.
struct ps_sink ps_calls_sink(struct ps_calls *calls);

// Ends the input, and writes the report. Fails if a function was not found, or is ambiguous.
bool ps_calls_write(struct ps_calls *calls, struct ps_output *output, struct ps_error *error);

struct ps_traces;

struct ps_traces *ps_traces_create(const struct ps_calls_options *options, struct ps_output *output);
void ps_traces_destroy(struct ps_traces *traces);

// Takes resolved samples. Memory follows the threads, and `last`.
struct ps_sink ps_traces_sink(struct ps_traces *traces);

// Writes what was kept, and ends the document. Fails as ps_calls_write does.
bool ps_traces_finish(struct ps_traces *traces, struct ps_error *error);

#endif
