// The module that holds each site of the stack table. The `#` lines say most; the samples say the rest.
#ifndef PROFSTREAM_VIEWS_EXPORT_MAPPINGS_H
#define PROFSTREAM_VIEWS_EXPORT_MAPPINGS_H

#include "profstream/profile/stack_table.h"
#include "profstream/stream/note.h"

// One for each name, in any letter case, over all captures. Strings are NULL when unknown.
struct ps_mapping {
    char *name, *path, *sha256;
    bool has_base;
    uint64_t base; // an image's preferred one; else where the module was first sampled
    uint64_t size; // covers its sites
};

struct ps_location {
    uint32_t module;  // or PS_NO_ID
    uint64_t address; // 0 when unknown
};

struct ps_mappings;

struct ps_mappings *ps_mappings_create(void);
void ps_mappings_destroy(struct ps_mappings *mappings);

void ps_mappings_note(struct ps_mappings *mappings, const struct ps_note *note);

// Places the sites that `sample` has just brought to `stacks`.
void ps_mappings_sample(struct ps_mappings *mappings, const struct ps_stack_table *stacks,
                        const struct ps_sample *sample);

// Ends the input, and keeps only the modules that hold a site, the program first. The calls below need this.
void ps_mappings_finish(struct ps_mappings *mappings);

// A location with a module and an address lies within that module.
struct ps_location ps_mappings_location(const struct ps_mappings *mappings, uint32_t frame_id);
uint32_t ps_mappings_module_count(const struct ps_mappings *mappings);
const struct ps_mapping *ps_mappings_module(const struct ps_mappings *mappings, uint32_t index);

// The name of the first capture's program, or NULL.
const char *ps_mappings_program(const struct ps_mappings *mappings);

#endif
