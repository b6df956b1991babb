// The classic rule: the original analyser's way of telling callers from stale words. ps-resolve(1) states it.
#ifndef PROFSTREAM_RESOLVE_CLASSIC_H
#define PROFSTREAM_RESOLVE_CLASSIC_H

#include "layout.h"
#include "method.h"

// Says whether the word `va` is a return address in a function of `program`, and if so fills `*found`.
bool ps_classic_judge(const struct ps_layout *layout, const struct ps_program *program, uint64_t va,
                      struct ps_return *found);

// Chooses the callers among the sample's return addresses.
void ps_classic_choose(struct ps_walk *walk, bool keeps_recursion);

#endif
