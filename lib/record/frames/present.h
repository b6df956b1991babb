// Finding the functions in a process whose calls may be its video frames.
#ifndef PROFSTREAM_RECORD_FRAMES_PRESENT_H
#define PROFSTREAM_RECORD_FRAMES_PRESENT_H

#include "../linux/process/space.h"

enum { PS_MAX_PRESENT_FUNCTIONS = 32, PS_PRESENT_LABEL_BYTES = 512 };

struct ps_present_function {
    uint64_t address, module_base;
    uint32_t layer;   // of graphics code: a function may call those of higher layers, but none of a lower one
    bool is_imported; // by the exe
    char label[PS_PRESENT_LABEL_BYTES]; // MODULE!NAME or MODULE+0xOFFSET
};

// The likeliest come first.
struct ps_present_list {
    struct ps_present_function items[PS_MAX_PRESENT_FUNCTIONS];
    size_t count;
};

// What has happened to the process's modules since the search last looked. Zeroed, nothing has.
struct ps_module_changes {
    struct ps_new_module *loaded;
    size_t loaded_count, loaded_capacity;
    uint64_t *bases; // of all the modules now, or NULL
    size_t base_count;
};

// Notes the modules that are new in `space`, or all of them if it `is_first`.
void ps_module_changes_add(struct ps_module_changes *changes, const struct ps_space *space, bool is_first);
void ps_module_changes_free(struct ps_module_changes *changes);

struct ps_present_search {
    // The owner sets these, and zeroes the rest.
    const struct ps_frame_call *wanted;
    uint64_t entry; // of the exe, as loaded

    struct ps_present_list found;
    uint32_t bits;     // of the exe
    uint32_t imported; // a bit for each usual function
};

// Looks through the modules that are new, and forgets those that have gone. Says whether `found` changed.
bool ps_present_search_update(struct ps_present_search *search, const struct ps_module_changes *changes,
                              const struct ps_error *error);

#endif
