// Finding the functions in a process whose calls may be its video frames.
#ifndef PROFSTREAM_RECORD_FRAMES_PRESENT_H
#define PROFSTREAM_RECORD_FRAMES_PRESENT_H

#include "../linux/space.h"

enum { PS_MAX_PRESENT_FUNCTIONS = 32, PS_PRESENT_LABEL_BYTES = 512 };

struct ps_present_function {
    uint64_t address;
    uint32_t layer;   // of graphics code: a function may call those of higher layers, but none of a lower one
    bool is_imported; // by the exe
    char label[PS_PRESENT_LABEL_BYTES]; // MODULE!NAME or MODULE+0xOFFSET
};

// The likeliest come first.
struct ps_present_list {
    struct ps_present_function items[PS_MAX_PRESENT_FUNCTIONS];
    size_t count;
};

struct ps_present_search {
    // The owner sets these, and zeroes the rest.
    const struct ps_frame_call *wanted;
    uint64_t entry; // of the exe, as loaded

    struct ps_present_list found;
    char *register_user; // the first module that may set debug registers, or NULL

    uint32_t imported; // a bit for each usual function
    struct ps_examined {
        uint64_t base, inode;
    } * examined;
    size_t examined_count;
};

void ps_present_search_free(struct ps_present_search *search);

// Looks through the modules that are new, and forgets those that have gone. Says whether `found` or
// `register_user` changed.
bool ps_present_search_update(struct ps_present_search *search, const struct ps_space *space,
                              const struct ps_error *error);

#endif
