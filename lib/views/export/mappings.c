// Finding the module of each site.
#include "mappings.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/label.h"

struct module {
    struct ps_place_module shown;
    uint32_t position; // among those kept, from 1
};

struct ps_places {
    struct ps_map *modules; // by name in lower case. The empty name is a program that no `#` line names
    uint32_t program, first_program;
    struct ps_place *sites;
    size_t site_count, site_capacity;
    uint32_t *kept, kept_count;
    struct ps_buffer scratch;
};

struct ps_places *ps_places_create(void)
{
    struct ps_places *places = ps_alloc(1, sizeof *places);
    places->modules = ps_map_create(sizeof(struct module));
    places->program = places->first_program = PS_NO_ID;
    return places;
}

static struct module *module_at(const struct ps_places *places, uint32_t id)
{
    return ps_map_value(places->modules, id);
}

void ps_places_destroy(struct ps_places *places)
{
    for (uint32_t id = 0; id < ps_map_count(places->modules); id++) {
        const struct ps_place_module *module = &module_at(places, id)->shown;
        free(module->name);
        free(module->path);
        free(module->sha256);
    }
    ps_map_destroy(places->modules);
    ps_buffer_free(&places->scratch);
    free(places->sites);
    free(places->kept);
    free(places);
}

static uint32_t find_module(struct ps_places *places, struct ps_text name)
{
    places->scratch.length = 0;
    ps_buffer_add_lower(&places->scratch, name);
    bool is_new;
    const uint32_t id = ps_map_add(places->modules, ps_text_of(ps_buffer_string(&places->scratch)), &is_new);
    if (is_new && name.length > 0)
        module_at(places, id)->shown.name = ps_text_copy(name);
    return id;
}

// Notes

static uint32_t find_noted(struct ps_places *places, const struct ps_note *note, const char *key)
{
    char *name = ps_note_string(note, key);
    const uint32_t id = find_module(places, ps_text_of(name));
    free(name);
    return id;
}

static void note_module(struct ps_places *places, const struct ps_note *note)
{
    const bool is_image = note->kind == PS_NOTE_IMAGE;
    const uint32_t id = find_noted(places, note, is_image ? "module" : "name");
    struct ps_place_module *module = &module_at(places, id)->shown;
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
    if (places->program == PS_NO_ID)
        places->program = id;
}

void ps_places_note(struct ps_places *places, const struct ps_note *note)
{
    if (note->kind == PS_NOTE_START)
        places->program = PS_NO_ID;
    else if (note->kind == PS_NOTE_MODULE || note->kind == PS_NOTE_IMAGE)
        note_module(places, note);
    else if (note->kind == PS_NOTE_FUNCTION && ps_note_value(note, "module").bytes &&
             ps_label_parse(ps_note_value(note, "label")).module.length == 0)
        places->program = find_noted(places, note, "module");
}

// Samples

static uint32_t find_program(struct ps_places *places)
{
    if (places->program == PS_NO_ID)
        places->program = find_module(places, (struct ps_text){0});
    if (places->first_program == PS_NO_ID)
        places->first_program = places->program;
    return places->program;
}

static void learn_from_leaf(struct ps_place_module *module, const struct ps_sample *sample)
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

static struct ps_place place(struct ps_places *places, const struct ps_stack_site *site, struct ps_text text,
                             const struct ps_sample *leaf)
{
    const struct ps_text name = ps_label_parse(text).module;
    const bool is_outside = site->flags & PS_FLAG_OUTSIDE, has_offset = leaf && leaf->module.length > 0;
    if (is_outside && name.length == 0)
        return (struct ps_place){PS_NO_ID, leaf ? leaf->ip : 0};
    const uint32_t id = name.length ? find_module(places, name) : find_program(places);
    struct ps_place_module *module = &module_at(places, id)->shown;
    if (has_offset)
        learn_from_leaf(module, leaf);
    return (struct ps_place){id, site->address + (is_outside && has_offset ? module->base : 0)};
}

void ps_places_sample(struct ps_places *places, const struct ps_stack_table *stacks,
                      const struct ps_sample *sample)
{
    const uint32_t count = ps_stack_table_site_count(stacks);
    if (count == places->site_count)
        return;
    places->sites = ps_grow(places->sites, &places->site_capacity, count, sizeof *places->sites);
    // A new site makes a new stack.
    const struct ps_stack stack = ps_stack_table_stack(stacks, ps_stack_table_count(stacks) - 1);
    const uint32_t leaf = ps_stack_frame_id(&stack, stack.depth - 1);
    for (uint32_t id = (uint32_t)places->site_count; id < count; id++) {
        const struct ps_stack_site site = ps_stack_table_site(stacks, id);
        places->sites[id] = place(places, &site, ps_labels_text(ps_stack_table_labels(stacks), site.label),
                                  id == leaf ? sample : NULL);
    }
    places->site_count = count;
}

// Results

// Returns the module's index among those kept, or PS_NO_ID if too little is known of it.
static uint32_t keep(struct ps_places *places, uint32_t id)
{
    struct module *module = id == PS_NO_ID ? NULL : module_at(places, id);
    if (!module || !module->shown.has_base || !module->shown.name)
        return PS_NO_ID;
    if (!module->position) {
        places->kept[places->kept_count++] = id;
        module->position = places->kept_count;
    }
    return module->position - 1;
}

void ps_places_finish(struct ps_places *places)
{
    find_program(places);
    places->kept = ps_alloc((size_t)ps_map_count(places->modules) + 1, sizeof *places->kept);
    keep(places, places->first_program);
    for (size_t i = 0; i < places->site_count; i++) {
        struct ps_place *site = &places->sites[i];
        struct ps_place_module *module =
            site->module == PS_NO_ID ? NULL : &module_at(places, site->module)->shown;
        const bool fits = module && (site->address == 0 || site->address >= module->base);
        site->module = fits ? keep(places, site->module) : PS_NO_ID;
        if (fits && site->address != 0)
            module->size = PS_MAX(module->size, site->address - module->base + 1);
    }
}

struct ps_place ps_places_site(const struct ps_places *places, uint32_t frame_id)
{
    return places->sites[frame_id];
}

uint32_t ps_places_module_count(const struct ps_places *places)
{
    return places->kept_count;
}

const struct ps_place_module *ps_places_module(const struct ps_places *places, uint32_t index)
{
    return &module_at(places, places->kept[index])->shown;
}

const char *ps_places_program(const struct ps_places *places)
{
    return module_at(places, places->first_program)->shown.name;
}
