// The chain method: the best whole chain of calls from the leaf out to the thread's start.
#ifndef PROFSTREAM_RESOLVE_CHAIN_H
#define PROFSTREAM_RESOLVE_CHAIN_H

#include "layout.h"
#include "method.h"

// Describes an instruction of `routine`, such as the IP.
struct ps_return ps_chain_place(struct ps_routine *routine, uint64_t va);

// Says whether the word `va` follows a call in a function of `program`, and if so fills `*found`.
bool ps_chain_judge(const struct ps_layout *layout, struct ps_program *program, uint64_t va,
                    struct ps_return *found);

// Chooses the callers among the sample's return addresses, in time linear in their number.
void ps_chain_choose(struct ps_walk *walk, bool keeps_recursion);

#endif
