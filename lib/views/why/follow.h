// Naming each stutter while the stream still comes.
#ifndef PROFSTREAM_VIEWS_WHY_FOLLOW_H
#define PROFSTREAM_VIEWS_WHY_FOLLOW_H

#include "model.h"

// It feeds the log of `why`, and writes to the output that its options name.
struct ps_why_follower *ps_why_follower_create(struct ps_why *why);
void ps_why_follower_destroy(struct ps_why_follower *follower);

struct ps_sink ps_why_follower_sink(struct ps_why_follower *follower);

// Writes the last lines. It comes before the log is finished.
bool ps_why_follower_finish(struct ps_why_follower *follower, struct ps_error *error);

#endif
