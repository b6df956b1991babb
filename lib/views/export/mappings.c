// Finding the module of each site.
#include "mappings.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/label.h"

struct ps_mappings {
    struct ps_symbol_table *symbols;
    const struct ps_label_table *labels; // of the sites
    uint32_t first_program;
    struct ps_location *sites;
    size_t site_count, site_capacity;
    struct ps_map *kept; // the ids of the modules that hold a site
};

struct ps_mappings *ps_mappings_create(struct ps_symbol_table *symbols, const struct ps_label_table *labels)
{
    struct ps_mappings *mappings = ps_alloc(1, sizeof *mappings);
    *mappings = (struct ps_mappings){symbols, labels, PS_NO_ID, .kept = ps_map_create(0)};
    return mappings;
}

void ps_mappings_destroy(struct ps_mappings *mappings)
{
    ps_map_destroy(mappings->kept);
    free(mappings->sites);
    free(mappings);
}

static uint32_t find_program(struct ps_mappings *mappings)
{
    struct ps_symbol_table *symbols = mappings->symbols;
    if (symbols->program == PS_NO_ID)
        symbols->program = ps_symbol_table_add_module(symbols, (struct ps_text){0});
    if (mappings->first_program == PS_NO_ID)
        mappings->first_program = symbols->program;
    return symbols->program;
}

// A module that has no image gets the base at which it was first sampled.
static void learn_from_leaf(struct ps_stream_module *module, const struct ps_sample *sample)
{
    if (!module->has_base && sample->module_offset <= sample->ip) {
        module->has_base = true;
        module->base = sample->ip - sample->module_offset;
    }
    if (!module->name) {
        struct ps_buffer name = {0};
        ps_percent_decode(&name, sample->module);
        ps_buffer_string(&name);
        module->name = name.bytes;
    }
}

static struct ps_location locate(struct ps_mappings *mappings, const struct ps_stack_site *site,
                                 const struct ps_sample *leaf)
{
    const struct ps_text name = ps_label_parse(ps_label_table_text(mappings->labels, site->label)).module;
    const bool is_outside = site->flags & PS_FLAG_OUTSIDE, has_offset = leaf && leaf->module.length > 0;
    if (is_outside && name.length == 0)
        return (struct ps_location){PS_NO_ID, leaf ? leaf->ip : 0};
    const uint32_t id =
        name.length ? ps_symbol_table_add_module(mappings->symbols, name) : find_program(mappings);
    struct ps_stream_module *module = ps_module_of(mappings->symbols, id);
    if (has_offset)
        learn_from_leaf(module, leaf);
    return (struct ps_location){id, site->address + (is_outside && has_offset ? module->base : 0)};
}

void ps_mappings_sample(struct ps_mappings *mappings, const struct ps_stack_table *stacks,
                        const struct ps_sample *sample)
{
    const uint32_t count = ps_stack_table_site_count(stacks);
    if (count == mappings->site_count)
        return;
    mappings->sites = ps_grow(mappings->sites, &mappings->site_capacity, count, sizeof *mappings->sites);
    // A new site makes a new stack.
    const struct ps_stack stack = ps_stack_table_stack(stacks, ps_stack_table_count(stacks) - 1);
    const uint32_t leaf = stack.frames[stack.depth - 1];
    for (uint32_t id = (uint32_t)mappings->site_count; id < count; id++) {
        const struct ps_stack_site site = ps_stack_table_site(stacks, id);
        mappings->sites[id] = locate(mappings, &site, id == leaf ? sample : NULL);
    }
    mappings->site_count = count;
}

// Results

// Returns the module's index among those kept, or PS_NO_ID if too little is known of it.
static uint32_t keep(struct ps_mappings *mappings, uint32_t id)
{
    const struct ps_stream_module *module = ps_module_of(mappings->symbols, id);
    return module->has_base && module->name ? ps_map_add(mappings->kept, PS_KEY(id), NULL) : PS_NO_ID;
}

void ps_mappings_finish(struct ps_mappings *mappings)
{
    find_program(mappings);
    keep(mappings, mappings->first_program);
    for (size_t i = 0; i < mappings->site_count; i++) {
        struct ps_location *site = &mappings->sites[i];
        if (site->module == PS_NO_ID)
            continue;
        struct ps_stream_module *module = ps_module_of(mappings->symbols, site->module);
        const bool fits = site->address == 0 || site->address >= module->base;
        site->module = fits ? keep(mappings, site->module) : PS_NO_ID;
        if (fits && site->address != 0)
            module->size = PS_MAX(module->size, site->address - module->base + 1);
    }
}

struct ps_location ps_mappings_location(const struct ps_mappings *mappings, uint32_t frame_id)
{
    return mappings->sites[frame_id];
}

uint32_t ps_mappings_module_count(const struct ps_mappings *mappings)
{
    return ps_map_count(mappings->kept);
}

const struct ps_stream_module *ps_mappings_module(const struct ps_mappings *mappings, uint32_t index)
{
    return ps_module_of(mappings->symbols, *(const uint32_t *)ps_map_key_struct(mappings->kept, index));
}

const char *ps_mappings_program(const struct ps_mappings *mappings)
{
    return ps_module_of(mappings->symbols, mappings->first_program)->name;
}
