// A block: a run of samples, and of the notes between them, that one thread resolves in one go.
#ifndef PROFSTREAM_RESOLVE_BLOCK_H
#define PROFSTREAM_RESOLVE_BLOCK_H

#include "workspace.h"

enum { PS_BLOCK_ITEMS = 512 };

struct ps_block_item {
    struct ps_sample sample; // raw, and then resolved. A note has only the line
    bool is_note;
    enum ps_note_kind note_kind;
    struct ps_sample_key key;
    struct ps_resolved resolved;
    size_t output_end; // of its part of `output`
};

// Zeroed, it is empty.
struct ps_block {
    struct ps_block_item items[PS_BLOCK_ITEMS];
    uint32_t count;
    struct ps_buffer input, output; // what the raw samples point to, and the resolved lines

    uint32_t resolved_count; // less than `count` if that item failed
    struct ps_error failure;
    bool has_filled_workspace;
};

void ps_block_free(struct ps_block *block);
void ps_block_clear(struct ps_block *block);

// These copy the item in, or return false if the block has no room. An empty block always has.
bool ps_block_add_sample(struct ps_block *block, const struct ps_sample *sample);
bool ps_block_add_note(struct ps_block *block, const struct ps_note *note);

// Resolves the samples, up to the first that fails. They then point into the workspace.
void ps_block_resolve(struct ps_block *block, struct ps_workspace *workspace, bool formats_lines);

#endif
