// The labelling step for a stream that is resolved already: its labels take the names in the user's lists.
// Only labels and symbols change, so it needs neither the raw samples nor the image.
#ifndef PROFSTREAM_RESOLVE_RELABEL_H
#define PROFSTREAM_RESOLVE_RELABEL_H

#include "address_space.h"

struct ps_relabeller;

// `space` must have taken the stream's notes, and must outlive the relabeller.
struct ps_relabeller *ps_relabeller_create(struct ps_address_space *space, struct ps_sink next);
void ps_relabeller_destroy(struct ps_relabeller *relabeller);

// Call this for all the notes between two samples before relabelling any: a `#thread` note has a label before
// any note has said which image it is of.
bool ps_relabeller_learn(struct ps_relabeller *relabeller, const struct ps_note *note,
                         struct ps_error *error);

bool ps_relabel_note(struct ps_relabeller *relabeller, const struct ps_note *note, struct ps_error *error);
bool ps_relabel_sample(struct ps_relabeller *relabeller, const struct ps_sample *sample,
                       struct ps_error *error);

// Warns of the lists and names that could not be used.
void ps_relabeller_finish(const struct ps_relabeller *relabeller, const struct ps_error *error);

#endif
