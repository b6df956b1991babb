// The labelling step: the text that stands for a frame in a stack, and the notes that explain that text.
#ifndef PROFSTREAM_RESOLVE_LABELS_H
#define PROFSTREAM_RESOLVE_LABELS_H

#include "address.h"

// Adds the label of a frame that is shown.
void ps_label_frame(const struct ps_address *frame, const char *also_id, struct ps_buffer *buffer);

// Adds the label of a leaf that is outside the program, in the module that its sample names.
void ps_label_outside(const struct ps_address *leaf, struct ps_text module, struct ps_buffer *buffer);

// What a label stands for. A note or a warning must tell of it before the first sample that has the label.
struct ps_labelled {
    const struct ps_module_file *file;
    const struct ps_function *function; // NULL if the label shows only the module
    struct ps_jit_function *jit;        // in place of both
};

static inline struct ps_labelled ps_labelled_at(const struct ps_address *frame)
{
    const struct ps_function_node *node = frame->candidate.function;
    return (struct ps_labelled){frame->file, node ? node->function : NULL, frame->jit};
}

struct ps_announcer {
    const struct ps_address_space *space;
    struct ps_sink next;
    struct ps_map *announced; // for each file and function, the load of the file in which its note went out
};

// Sends the `#image` and `#function` notes that have not gone out since the file was loaded. Warns, once, of
// a module that has no usable file.
bool ps_announce(struct ps_announcer *announcer, struct ps_labelled labelled, struct ps_error *error);

#endif
