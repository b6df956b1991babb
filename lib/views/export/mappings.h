// The module that holds each site of the stack table. The `#` lines say most; the samples say the rest.
#ifndef PROFSTREAM_VIEWS_EXPORT_MAPPINGS_H
#define PROFSTREAM_VIEWS_EXPORT_MAPPINGS_H

#include "profstream/profile/stack_table.h"
#include "profstream/stream/note.h"

// One for each name, in any letter case, over all captures. Strings are NULL when unknown.
struct ps_place_module {
    char *name, *path, *sha256;
    bool has_base;
    uint64_t base; // an image's preferred one; else where the module was first sampled
    uint64_t size; // covers its sites
};

struct ps_place {
    uint32_t module;  // or PS_NO_ID
    uint64_t address; // 0 when unknown
};

struct ps_places;

struct ps_places *ps_places_create(void);
void ps_places_destroy(struct ps_places *places);

void ps_places_note(struct ps_places *places, const struct ps_note *note);

// Places the sites that `sample` has just brought to `stacks`.
void ps_places_sample(struct ps_places *places, const struct ps_stack_table *stacks,
                      const struct ps_sample *sample);

// Ends the input, and keeps only the modules that hold a site, the program first. The calls below need this.
void ps_places_finish(struct ps_places *places);

// A place with a module and an address lies within that module.
struct ps_place ps_places_site(const struct ps_places *places, uint32_t frame_id);
uint32_t ps_places_module_count(const struct ps_places *places);
const struct ps_place_module *ps_places_module(const struct ps_places *places, uint32_t index);

// The name of the first capture's program, or NULL.
const char *ps_places_program(const struct ps_places *places);

#endif
