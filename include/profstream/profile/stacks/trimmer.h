// Trimming the stacks of samples, for views that print text. See ps_stack_trim.
#ifndef PROFSTREAM_PROFILE_TRIMMER_H
#define PROFSTREAM_PROFILE_TRIMMER_H

#include "profstream/stream/sink.h"
#include "profstream/table/table.h"

struct ps_trimmer;

// Returns NULL if the style wants whole stacks. The calls below take that as a trimmer that changes nothing.
struct ps_trimmer *ps_trimmer_create(const struct ps_table_style *style);
void ps_trimmer_destroy(struct ps_trimmer *trimmer);

// Takes every note.
void ps_trimmer_note(struct ps_trimmer *trimmer, const struct ps_note *note);

// Returns the sample with its stack trimmed and without its words, valid until the next call. If it ends in
// the system's code, it has PS_FLAG_OUTSIDE. A stack that has nothing of the system's but an outside leaf, as
// all do without ps-resolve -a, is returned as it is.
const struct ps_sample *ps_trimmer_sample(struct ps_trimmer *trimmer, const struct ps_sample *sample);

#endif
