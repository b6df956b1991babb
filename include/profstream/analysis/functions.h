// The functions of one image, by address.
#ifndef PROFSTREAM_ANALYSIS_FUNCTIONS_H
#define PROFSTREAM_ANALYSIS_FUNCTIONS_H

#include "profstream/base/error.h"
#include "profstream/base/text.h"

struct ps_function {
    uint64_t start;
    uint64_t size; // 0 where it is unknown
    char *name;    // or NULL
    char *symbol;  // the name before demangling, or NULL if that changed nothing
    bool is_thunk;
    bool is_discovered; // no list or symbol told of it
    uint64_t owner;     // the start of the listed function that this is a distant piece of, or 0
    bool has_translation;
    uint64_t translation; // its start in the build that --also names

    // An analysis sets the rest. It also cuts the size short at the next function, and never leaves it 0.
    uint32_t id;        // counts from 0 as functions are met, in an order that may differ from run to run
    bool is_pointed_to; // a pointer can lead to it directly, or through nothing but a jump stub
    bool is_taken;      // a call through a pointer can lead to it
    uint64_t entries;   // of tables, that lead to it, as in dispatch.h; 0 if none is known
};

// Zeroed, it is empty. It owns the names.
struct ps_functions {
    struct ps_function *items;
    size_t count, capacity;
};

void ps_functions_free(struct ps_functions *table);

// Appends a function, and returns it until the table next changes. An empty name is none. Returns NULL past
// the limits on functions and on a name's length.
struct ps_function *ps_functions_add(struct ps_functions *table, uint64_t start, uint64_t size,
                                     struct ps_text name, struct ps_error *error);

// Replaces the name. Fails past the limit on its length.
bool ps_function_rename(struct ps_function *function, struct ps_text name, struct ps_error *error);

// Sorts by start, as the look-ups need, and merges the functions of one start: the first name and the first
// size that were added hold.
void ps_functions_sort(struct ps_functions *table);

// Drops the functions that `keeps` says no to.
void ps_functions_keep(struct ps_functions *table, bool (*keeps)(const struct ps_function *, const void *),
                       const void *context);

// Moves the functions of `more` into `table`, whose own names and sizes hold, and sorts it.
// Fails past the limit.
bool ps_functions_absorb(struct ps_functions *table, struct ps_functions *more, struct ps_error *error);

// Returns the last function that starts at or before `va`, if it reaches that far, or NULL. One of unknown
// size holds only its start.
const struct ps_function *ps_functions_at(const struct ps_functions *table, uint64_t va);

// Returns the address after the last that the function holds.
uint64_t ps_functions_end(const struct ps_functions *table, const struct ps_function *function);

// Returns the function that starts at `va`, or NULL.
struct ps_function *ps_functions_starting(const struct ps_functions *table, uint64_t va);

#endif
