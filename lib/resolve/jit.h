// Code that is in no module: its names in a perf map, and what `#generated` notes say of it.
#ifndef PROFSTREAM_RESOLVE_JIT_H
#define PROFSTREAM_RESOLVE_JIT_H

#include "profstream/image/frame_rule.h"
#include "profstream/stream/sink.h"
#include "profstream/symbols/module_lists.h"
#include "profstream/symbols/perf_map.h"

// Zeroed, it knows no map.
struct ps_jit {
    struct ps_perf_map *map; // or NULL
    bool is_named;           // the user gave the map, so its functions are shown without --all-modules
    uint64_t pid;            // of the present capture, or 0
    uint32_t samples_to_look;
    struct ps_map *generated, *regions; // by address; NULL until the first note
};

// What a `#generated` note says of an address.
struct ps_generated {
    struct ps_jit_function *region; // which has no name
    struct ps_frame_rule rule;
    bool never_returns;
};

void ps_jit_free(struct ps_jit *jit);

// Takes the map that the user gave, or else that of the process.
bool ps_jit_start(struct ps_jit *jit, struct ps_module_lists *lists, struct ps_error *error);

// Takes in a `#generated` note, and returns its address.
uint64_t ps_jit_note(struct ps_jit *jit, const struct ps_note *note);

// Returns NULL if no note told of the address.
const struct ps_generated *ps_jit_generated_at(const struct ps_jit *jit, uint64_t address);

// Call it before each sample. It looks at the file now and then, and always after ps_jit_expect_more.
bool ps_jit_has_grown(struct ps_jit *jit, const struct ps_error *error);

// Says that the input has paused, so the program may be running, and compiling.
void ps_jit_expect_more(struct ps_jit *jit);

// `is_outside` asks for the label of a leaf whose module is not shown.
void ps_jit_label(const struct ps_jit_function *function, bool is_outside, struct ps_buffer *buffer);

// Sends the function's `#function` note, unless that is done.
bool ps_jit_announce(struct ps_jit_function *function, const struct ps_sink *sink, struct ps_error *error);

#endif
