// Where each thread's time went: the overview, and the self, inclusive, called-out and module tables.
#ifndef PROFSTREAM_VIEWS_TALLY_TALLY_H
#define PROFSTREAM_VIEWS_TALLY_TALLY_H

#include "profstream/profile/functions/call_counts.h"
#include "profstream/stream/sink.h"
#include "profstream/table/table.h"

struct ps_tally_options {
    struct ps_table_style style;
    bool merge_threads;
    bool by_address;               // the rows are exact addresses, not functions
    bool describes;                // TSV gets the descriptions, which the other formats always have
    bool cutoffs;                  // add how few rows hold each share of the self time
    struct ps_call_counts *counts; // if set, functions get calls and time per call. Borrowed, and joined here
};

struct ps_tally;

struct ps_tally *ps_tally_create(const struct ps_tally_options *options);
void ps_tally_destroy(struct ps_tally *tally);

// Takes resolved samples. Memory follows the threads and their functions, not the samples or the stacks.
struct ps_sink ps_tally_sink(struct ps_tally *tally);

// Ends the input, and writes the report.
bool ps_tally_write(struct ps_tally *tally, struct ps_output *output, struct ps_error *error);

#endif
