// Folded stacks, as flame graph tools read them: `thread TID;STACK COUNT`.
#ifndef PROFSTREAM_VIEWS_FOLD_FOLD_H
#define PROFSTREAM_VIEWS_FOLD_FOLD_H

#include "profstream/base/output.h"
#include "profstream/stream/sink.h"

enum ps_fold_order {
    PS_FOLD_BY_STACK, // the threads in report order, each with its stacks in byte order
    PS_FOLD_BY_COUNT, // most samples first, and equals as above
};

struct ps_fold_options {
    enum ps_fold_order order;
    bool merge_threads; // leaves out `thread TID;`
};

struct ps_fold;

struct ps_fold *ps_fold_create(const struct ps_fold_options *options);
void ps_fold_destroy(struct ps_fold *fold);

// Takes resolved samples. Memory follows the distinct stacks, at four bytes a frame.
struct ps_sink ps_fold_sink(struct ps_fold *fold);

// Ends the input, and writes a line for each stack.
bool ps_fold_write(struct ps_fold *fold, struct ps_output *output, struct ps_error *error);

#endif
