// The mappings of a profile: which module holds each site of the stack table. The symbol table says where
// most modules are, and the samples say it for the rest.
#ifndef PROFSTREAM_VIEWS_EXPORT_MAPPINGS_H
#define PROFSTREAM_VIEWS_EXPORT_MAPPINGS_H

#include "profstream/profile/stacks/stack_table.h"

struct ps_location {
    uint32_t module;  // or PS_NO_ID
    uint64_t address; // 0 when unknown
};

struct ps_mappings;

struct ps_mappings *ps_mappings_create(struct ps_symbol_table *symbols, const struct ps_label_table *labels);
void ps_mappings_destroy(struct ps_mappings *mappings);

// Locates the sites that `sample` has just brought to `stacks`.
void ps_mappings_sample(struct ps_mappings *mappings, const struct ps_stack_table *stacks,
                        const struct ps_sample *sample);

// Ends the input, and keeps only the modules that hold a site, the program first. The calls below need this.
void ps_mappings_finish(struct ps_mappings *mappings);

// A location with a module and an address lies within that module.
struct ps_location ps_mappings_location(const struct ps_mappings *mappings, uint32_t frame_id);
uint32_t ps_mappings_module_count(const struct ps_mappings *mappings);
const struct ps_stream_module *ps_mappings_module(const struct ps_mappings *mappings, uint32_t index);

// The name of the first capture's program, or NULL.
const char *ps_mappings_program(const struct ps_mappings *mappings);

#endif
