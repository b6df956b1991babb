// What well-known code is for: one table of modules, thread names and calls, with plain words for each.
#ifndef PROFSTREAM_PROFILE_PURPOSE_H
#define PROFSTREAM_PROFILE_PURPOSE_H

#include "profstream/base/map.h"

enum ps_purpose {
    PS_PURPOSE_NONE,
    PS_PURPOSE_SLEEP,
    PS_PURPOSE_YIELD,
    PS_PURPOSE_EVENTS,
    PS_PURPOSE_ALLOCATE,
    PS_PURPOSE_READ,
    PS_PURPOSE_WRITE,
    PS_PURPOSE_OPEN,
    PS_PURPOSE_NETWORK,
    PS_PURPOSE_REGISTRY,
    PS_PURPOSE_DISPLAY,
    PS_PURPOSE_SOUND,
    PS_PURPOSE_DECODE,
    PS_PURPOSE_FONTS,

    // These cover all that they call: a malloc or a sleep in the graphics driver is the driver's. On one
    // stack, the later in this list tells more.
    PS_PURPOSE_GRAPHICS,
    PS_PURPOSE_SOFTWARE_RENDERER,
    PS_PURPOSE_SHADERS,
    PS_PURPOSE_COLLECT,
    PS_PURPOSE_LIBRARY,
    PS_PURPOSES,
};

// Returns the purpose of a stack, from that of its callers and that of its innermost function.
static inline enum ps_purpose ps_purpose_join(enum ps_purpose outer, enum ps_purpose inner)
{
    return outer >= PS_PURPOSE_GRAPHICS && outer > inner ? outer : inner;
}

// Returns the table, as the two calls below take it. Free it with ps_map_destroy.
struct ps_map *ps_purposes_create(void);

enum ps_purpose ps_purpose_of_label(const struct ps_map *purposes, struct ps_text label);
enum ps_purpose ps_purpose_of_thread(const struct ps_map *purposes, struct ps_text name);

// Returns one word, for TSV and JSON, or NULL for PS_PURPOSE_NONE.
const char *ps_purpose_key(enum ps_purpose purpose);

// Returns what a thread is then doing, such as "compiling shaders", or NULL for PS_PURPOSE_NONE.
const char *ps_purpose_words(enum ps_purpose purpose, bool is_waiting);

#endif
