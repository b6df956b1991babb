// The renamer: a sink that gives a resolved stream the names in function lists, and passes it on. It changes
// only labels and symbols, so it needs neither the raw samples nor the image.
#ifndef PROFSTREAM_RESOLVE_RENAMER_H
#define PROFSTREAM_RESOLVE_RENAMER_H

#include "profstream/resolve/resolver.h"

// Says whether `options` names a function list.
bool ps_has_lists(const struct ps_resolve_options *options);

struct ps_renamer;

// The first sample shows which kind of stream this is. A resolved one is renamed and goes to `next`. A raw
// one goes to `resolver` as it is. `options` must outlive the renamer.
struct ps_renamer *ps_renamer_create(const struct ps_resolve_options *options, struct ps_resolver *resolver,
                                     struct ps_sink next, struct ps_error *error);
void ps_renamer_destroy(struct ps_renamer *renamer);

// Notes wait for the sample that follows them.
struct ps_sink ps_renamer_sink(struct ps_renamer *renamer);

// Passes on the notes that still wait, and warns of names that could not be used. For a raw stream, it
// finishes the resolver.
bool ps_renamer_finish(struct ps_renamer *renamer, struct ps_error *error);

#endif
