// One side of a comparison: what is gathered from a stream before the other is known.
#ifndef PROFSTREAM_VIEWS_DIFF_SIDE_H
#define PROFSTREAM_VIEWS_DIFF_SIDE_H

#include "noise.h"
#include "profstream/profile/overview/overview.h"
#include "profstream/profile/stacks/stack_table.h"

enum ps_side_table { PS_SIDE_SELF, PS_SIDE_INCLUSIVE, PS_SIDE_TABLES };

struct ps_side_key {
    uint32_t thread, table, label;
};

struct ps_side_row {
    struct ps_cost cost;
    uint64_t last_stack; // that counted here, so that recursion counts once
    bool is_plain;       // it is in some trimmed stack, so brief text shows it
};

// A stack that the table holds now. Its rows are looked up once, however many batches it is in.
struct ps_side_stack {
    uint64_t samples; // not yet in its rows
    size_t first_row; // in `row_ids`: its self row, and then the inclusive row of each function
    bool has_rows;
};

struct ps_side {
    struct ps_overview *overview;
    struct ps_label_table
        *labels; // the symbol table's, so a function on no stack still makes its name ambiguous
    struct ps_batches batches;
    struct ps_stack_table *stacks;
    struct ps_map *rows; // from struct ps_side_key to struct ps_side_row; empty if stacks are kept
    struct ps_side_batch {
        uint64_t *samples; // by row; those past `count` have none
        size_t count, capacity;
    } by_batch[PS_BATCHES];
    struct ps_side_stack *known; // by stack id
    size_t known_count, known_capacity;
    struct ps_id_list {
        uint32_t *ids;
        size_t count, capacity;
    } row_ids, uncounted; // the latter has the stacks whose samples are not yet in their rows
    bool keeps_stacks;
    struct ps_cost *costs; // of each stack, if they are kept
    size_t cost_count, cost_capacity;
    struct ps_map *roots;
    uint64_t stack_count;
    bool has_system_function, has_system_outside; // among the leaves: with ps-resolve -a, and without
    uint32_t *kept;                               // what ps_stack_trim kept of the present stack
    size_t kept_capacity;
};

struct ps_side *ps_side_create(bool keeps_stacks);
void ps_side_destroy(struct ps_side *side);
struct ps_sink ps_side_sink(struct ps_side *side);

// Ends the input. The calls below need this first.
void ps_side_finish(struct ps_side *side);

// Returns the label of the function in which most of a thread's trimmed stacks start, or PS_NO_ID.
uint32_t ps_side_root(const struct ps_side *side, uint32_t thread);

// Adds a row's samples in each batch to `series`.
void ps_side_add_series(const struct ps_side *side, uint32_t row, struct ps_series *series);

// Returns a cost in ms per frame, or else in percent of the time.
double ps_side_value(const struct ps_side *side, const struct ps_cost *cost, bool per_frame);

// The same for one sample, on average.
double ps_side_unit(const struct ps_side *side, bool per_frame);

#endif
