// Two resolved streams compared: each function's cost before and after,
// and whether noise explains the change.
#ifndef PROFSTREAM_VIEWS_DIFF_DIFF_H
#define PROFSTREAM_VIEWS_DIFF_DIFF_H

#include "profstream/stream/sink.h"
#include "profstream/table/table.h"

enum ps_diff_side { PS_DIFF_BEFORE, PS_DIFF_AFTER, PS_DIFF_SIDES };

struct ps_diff_options {
    struct ps_table_style style;
    const char *names[PS_DIFF_SIDES]; // of the inputs; borrowed
    bool merge_threads;
    bool folded; // write `STACK BEFORE AFTER` in place of the tables
};

struct ps_diff;

struct ps_diff *ps_diff_create(const struct ps_diff_options *options);
void ps_diff_destroy(struct ps_diff *diff);

// Takes resolved samples. Memory follows the threads and their functions, or if folded, the distinct stacks.
struct ps_sink ps_diff_sink(struct ps_diff *diff, enum ps_diff_side side);

// Ends the input, and writes the comparison. Fails if a side has no samples.
bool ps_diff_write(struct ps_diff *diff, struct ps_output *output, struct ps_error *error);

#endif
