// The classic rule: the original analyser's way of telling callers from stale words. ps-resolve(1) states it.
#ifndef PROFSTREAM_UNWIND_CLASSIC_H
#define PROFSTREAM_UNWIND_CLASSIC_H

#include "profstream/unwind/walk.h"

// Tells the rule which addresses count as the program's code.
struct ps_code_test {
    bool (*is_code)(const void *context, const struct ps_image *image, uint64_t va);
    const void *context;
};

// Describes `va` as a return address, by the bytes before it.
struct ps_candidate ps_classic_candidate(struct ps_module_cache *module, uint64_t va,
                                         struct ps_code_test test);

// Chooses the callers among the walk's candidates.
void ps_classic_search(struct ps_walk *walk, bool keeps_recursion);

#endif
