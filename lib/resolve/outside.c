// Labelling leaves outside the program.
#include "outside.h"

#include "profstream/alloc.h"
#include "profstream/label.h"

enum { FULL_BYTES = 4 << 20 };

struct ps_outside {
    struct ps_map *strings; // each value points to a copy of its key that does not move
};

struct ps_outside *ps_outside_create(void)
{
    struct ps_outside *outside = ps_alloc(1, sizeof *outside);
    outside->strings = ps_map_create(sizeof(char *));
    return outside;
}

void ps_outside_clear(struct ps_outside *outside)
{
    for (uint32_t id = 0; id < ps_map_count(outside->strings); id++)
        free(*(char **)ps_map_value(outside->strings, id));
    ps_map_clear(outside->strings);
}

void ps_outside_destroy(struct ps_outside *outside)
{
    if (!outside)
        return;
    ps_outside_clear(outside);
    ps_map_destroy(outside->strings);
    free(outside);
}

bool ps_outside_is_full(const struct ps_outside *outside)
{
    return ps_map_bytes(outside->strings) > FULL_BYTES;
}

struct ps_text ps_outside_keep(struct ps_outside *outside, struct ps_text text)
{
    char **copy = ps_map_at(outside->strings, text);
    if (!*copy)
        *copy = ps_text_copy(text);
    return (struct ps_text){*copy, text.length};
}

struct ps_outside_leaf ps_outside_leaf(struct ps_outside *outside, const struct ps_sample *sample)
{
    struct ps_outside_leaf leaf = {0};
    struct ps_buffer text = {0};
    ps_percent_decode(&text, sample->module);
    const struct ps_text module = ps_outside_keep(outside, ps_buffer_text(&text));
    leaf.foreign = ps_foreign_of(module, (struct ps_text){0});
    text.length = 0;
    ps_label_format(&(struct ps_label){.outside = true, .module = module}, &text);
    leaf.label = ps_outside_keep(outside, ps_buffer_text(&text));
    ps_buffer_free(&text);
    return leaf;
}
