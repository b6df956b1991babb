// Finding the module of each site.
#include "mappings.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/label.h"

struct module {
    struct ps_mapping shown;
    uint32_t position; // among those kept, from 1
};

struct ps_mappings {
    struct ps_map *modules; // by name in lower case. The empty name is a program that no `#` line names
    uint32_t program, first_program;
    struct ps_location *sites;
    size_t site_count, site_capacity;
    uint32_t *kept, kept_count;
    struct ps_buffer scratch;
};

struct ps_mappings *ps_mappings_create(void)
{
    struct ps_mappings *mappings = ps_alloc(1, sizeof *mappings);
    mappings->modules = ps_map_create(sizeof(struct module));
    mappings->program = mappings->first_program = PS_NO_ID;
    return mappings;
}

static struct module *module_at(const struct ps_mappings *mappings, uint32_t id)
{
    return ps_map_value(mappings->modules, id);
}

void ps_mappings_destroy(struct ps_mappings *mappings)
{
    for (uint32_t id = 0; id < ps_map_count(mappings->modules); id++) {
        const struct ps_mapping *module = &module_at(mappings, id)->shown;
        free(module->name);
        free(module->path);
        free(module->sha256);
    }
    ps_map_destroy(mappings->modules);
    ps_buffer_free(&mappings->scratch);
    free(mappings->sites);
    free(mappings->kept);
    free(mappings);
}

static uint32_t find_module(struct ps_mappings *mappings, struct ps_text name)
{
    mappings->scratch.length = 0;
    ps_buffer_add_lower(&mappings->scratch, name);
    bool is_new;
    const uint32_t id =
        ps_map_add(mappings->modules, ps_text_of(ps_buffer_string(&mappings->scratch)), &is_new);
    if (is_new && name.length > 0)
        module_at(mappings, id)->shown.name = ps_text_copy(name);
    return id;
}

// Notes

static uint32_t find_noted(struct ps_mappings *mappings, const struct ps_note *note, const char *key)
{
    char *name = ps_note_string(note, key);
    const uint32_t id = find_module(mappings, ps_text_of(name));
    free(name);
    return id;
}

static void note_module(struct ps_mappings *mappings, const struct ps_note *note)
{
    const bool is_image = note->kind == PS_NOTE_IMAGE;
    const uint32_t id = find_noted(mappings, note, is_image ? "module" : "name");
    struct ps_mapping *module = &module_at(mappings, id)->shown;
    // An image's path is where the file was really found.
    if (!module->path || (is_image && !module->sha256)) {
        free(module->path);
        module->path = ps_note_string(note, "path");
    }
    ps_note_number(note, "size", &module->size);
    if (!is_image)
        return;
    if (!module->sha256)
        module->sha256 = ps_note_string(note, "sha256");
    if (!module->has_base)
        module->has_base = ps_note_number(note, "base", &module->base);
    if (mappings->program == PS_NO_ID)
        mappings->program = id;
}

void ps_mappings_note(struct ps_mappings *mappings, const struct ps_note *note)
{
    if (note->kind == PS_NOTE_START)
        mappings->program = PS_NO_ID;
    else if (note->kind == PS_NOTE_MODULE || note->kind == PS_NOTE_IMAGE)
        note_module(mappings, note);
    else if (note->kind == PS_NOTE_FUNCTION && ps_note_value(note, "module").bytes &&
             ps_label_parse(ps_note_value(note, "label")).module.length == 0)
        mappings->program = find_noted(mappings, note, "module");
}

// Samples

static uint32_t find_program(struct ps_mappings *mappings)
{
    if (mappings->program == PS_NO_ID)
        mappings->program = find_module(mappings, (struct ps_text){0});
    if (mappings->first_program == PS_NO_ID)
        mappings->first_program = mappings->program;
    return mappings->program;
}

static void learn_from_leaf(struct ps_mapping *module, const struct ps_sample *sample)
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
                                 struct ps_text text, const struct ps_sample *leaf)
{
    const struct ps_text name = ps_label_parse(text).module;
    const bool is_outside = site->flags & PS_FLAG_OUTSIDE, has_offset = leaf && leaf->module.length > 0;
    if (is_outside && name.length == 0)
        return (struct ps_location){PS_NO_ID, leaf ? leaf->ip : 0};
    const uint32_t id = name.length ? find_module(mappings, name) : find_program(mappings);
    struct ps_mapping *module = &module_at(mappings, id)->shown;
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
    const uint32_t leaf = ps_stack_frame_id(&stack, stack.depth - 1);
    for (uint32_t id = (uint32_t)mappings->site_count; id < count; id++) {
        const struct ps_stack_site site = ps_stack_table_site(stacks, id);
        mappings->sites[id] =
            locate(mappings, &site, ps_label_table_text(ps_stack_table_labels(stacks), site.label),
                   id == leaf ? sample : NULL);
    }
    mappings->site_count = count;
}

// Results

// Returns the module's index among those kept, or PS_NO_ID if too little is known of it.
static uint32_t keep(struct ps_mappings *mappings, uint32_t id)
{
    struct module *module = id == PS_NO_ID ? NULL : module_at(mappings, id);
    if (!module || !module->shown.has_base || !module->shown.name)
        return PS_NO_ID;
    if (!module->position) {
        mappings->kept[mappings->kept_count++] = id;
        module->position = mappings->kept_count;
    }
    return module->position - 1;
}

void ps_mappings_finish(struct ps_mappings *mappings)
{
    find_program(mappings);
    mappings->kept = ps_alloc((size_t)ps_map_count(mappings->modules) + 1, sizeof *mappings->kept);
    keep(mappings, mappings->first_program);
    for (size_t i = 0; i < mappings->site_count; i++) {
        struct ps_location *site = &mappings->sites[i];
        struct ps_mapping *module =
            site->module == PS_NO_ID ? NULL : &module_at(mappings, site->module)->shown;
        const bool fits = module && (site->address == 0 || site->address >= module->base);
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
    return mappings->kept_count;
}

const struct ps_mapping *ps_mappings_module(const struct ps_mappings *mappings, uint32_t index)
{
    return &module_at(mappings, mappings->kept[index])->shown;
}

const char *ps_mappings_program(const struct ps_mappings *mappings)
{
    return module_at(mappings, mappings->first_program)->shown.name;
}
