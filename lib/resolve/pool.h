// The pool resolves blocks on several threads, and delivers them in order on the thread that fills them.
#ifndef PROFSTREAM_RESOLVE_POOL_H
#define PROFSTREAM_RESOLVE_POOL_H

#include "block.h"

struct ps_pool_options {
    uint32_t jobs; // threads that resolve, the caller's among them
    struct ps_address_space *space;
    const struct ps_map *roots; // as for a workspace
    bool formats_lines;         // each sample is delivered with its line
    bool (*deliver)(void *context, const struct ps_block *block, struct ps_error *error);
    void *context;
};

struct ps_pool;

// Warnings go where those of `error` do.
struct ps_pool *ps_pool_create(struct ps_pool_options options, const struct ps_error *error);
void ps_pool_destroy(struct ps_pool *pool);

// These may deliver earlier blocks. If a delivery fails, all that was added after it is dropped, with the
// notes that it called for, so the capture cannot go on.
bool ps_pool_add_sample(struct ps_pool *pool, const struct ps_sample *sample, struct ps_error *error);
bool ps_pool_add_note(struct ps_pool *pool, const struct ps_note *note, struct ps_error *error);

// Delivers all that was added. The address space and the roots may change only between this
// and the next sample.
bool ps_pool_drain(struct ps_pool *pool, struct ps_error *error);

// The same as the workspace's functions, for every thread. The pool must be drained.
void ps_pool_forget_addresses(struct ps_pool *pool, struct ps_address_range range);
void ps_pool_forget_stacks(struct ps_pool *pool);

#endif
