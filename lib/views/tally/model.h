// What a tally has counted.
#ifndef PROFSTREAM_VIEWS_TALLY_MODEL_H
#define PROFSTREAM_VIEWS_TALLY_MODEL_H

#include "profstream/profile/overview/overview.h"
#include "profstream/profile/stacks/stack_table.h"
#include "profstream/profile/stacks/trimmer.h"
#include "profstream/views/tally/tally.h"

// CALLER rows are no table of their own. Text shows them under the self row that they called.
enum kind { SELF, INCLUSIVE, CALLED_OUT, MODULE, KIND_COUNT, CALLER = KIND_COUNT };
enum total { SAMPLES, OUTSIDE, WITH_CALLER, BROKEN, TOTAL_COUNT };

// A group is a thread by its index, or 0 for all when they are merged.
struct summary {
    struct ps_cost totals[TOTAL_COUNT];
    uint64_t dropped, left_out;
    bool leaves_out_queued;
    uint64_t by_rule, close_guesses; // of the samples that are not broken
};

struct row_key {
    uint32_t group, kind, label;
    uint32_t callee; // of a CALLER row, and otherwise 0
};

struct row {
    struct ps_cost cost;
    uint64_t last_stack; // that counted here, so that recursion counts once
};

struct ps_tally {
    struct ps_tally_options options;
    struct ps_overview *overview;
    struct ps_symbol_table *symbols; // only with call counts
    struct ps_label_table *labels;
    struct ps_stack_table *stacks;
    struct ps_trimmer *trimmer;
    uint32_t outside_label, no_caller_label;
    struct summary *summaries;
    size_t summary_count, summary_capacity;
    struct ps_map *rows;
    uint64_t stack_count;
};

#endif
