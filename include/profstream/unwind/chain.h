// The chain search: the best whole chain of calls from the leaf out to the thread's start. It serves samples
// whose words have no offsets.
#ifndef PROFSTREAM_UNWIND_CHAIN_H
#define PROFSTREAM_UNWIND_CHAIN_H

#include "profstream/unwind/walk.h"

// Chooses the callers among the walk's candidates, in time linear in their number. Each return address must
// have a function and a reach.
void ps_chain_search(struct ps_walk *walk);

#endif
