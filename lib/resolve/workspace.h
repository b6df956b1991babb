// A workspace resolves samples, one at a time. It holds all that changes while it does:
// each thread needs its own.
#ifndef PROFSTREAM_RESOLVE_WORKSPACE_H
#define PROFSTREAM_RESOLVE_WORKSPACE_H

#include "stack_cache.h"

struct ps_resolved {
    const struct ps_chain *chain;
    bool is_new;              // no earlier sample had the chain, so its labels may need notes
    bool is_in_hidden_module; // one that --all-modules would show
};

struct ps_workspace;

// `space` must outlive the workspace, and `roots` too, which maps a thread's id to its start address.
struct ps_workspace *ps_workspace_create(struct ps_address_space *space, const struct ps_map *roots,
                                         const struct ps_error *error);
void ps_workspace_destroy(struct ps_workspace *workspace);

// Call these after a note has changed what some addresses mean, or where a thread started.
void ps_workspace_forget_addresses(struct ps_workspace *workspace, struct ps_address_range range);
void ps_workspace_forget_stacks(struct ps_workspace *workspace);

// The stacks and words of resolved samples belong to the workspace. Once it is full, free them as soon as no
// sample is in use.
bool ps_workspace_is_full(const struct ps_workspace *workspace);
void ps_workspace_free_stacks(struct ps_workspace *workspace);

// What a sample is known by in the two caches.
struct ps_sample_key {
    uint64_t leaf, words;
};

// Starts to fetch from memory what resolving the sample will need. Without that, ps-report is 5% slower.
struct ps_sample_key ps_workspace_expect(const struct ps_workspace *workspace,
                                         const struct ps_sample *sample);

// Turns a raw sample into a resolved one, which lacks only ps_chain_give.
bool ps_workspace_resolve(struct ps_workspace *workspace, struct ps_sample *sample, struct ps_sample_key key,
                          struct ps_resolved *resolved, struct ps_error *error);

#endif
