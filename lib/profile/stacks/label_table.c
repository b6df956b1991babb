// Interning labels.
#include "profstream/profile/stacks/label_table.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"
#include "profstream/stream/label.h"

struct ps_label_table {
    struct ps_map *map; // to the id of the label's module plus one, once asked for
    struct ps_buffer scratch;
};

struct ps_label_table *ps_label_table_create(void)
{
    struct ps_label_table *labels = ps_alloc(1, sizeof *labels);
    labels->map = ps_map_create(sizeof(uint32_t));
    return labels;
}

void ps_label_table_destroy(struct ps_label_table *labels)
{
    if (!labels)
        return;
    ps_map_destroy(labels->map);
    ps_buffer_free(&labels->scratch);
    free(labels);
}

uint32_t ps_label_table_add(struct ps_label_table *labels, struct ps_text text)
{
    // Only clean labels are kept, so one that is found needs no cleaning.
    const uint32_t id = ps_map_find(labels->map, text);
    if (id != PS_NO_ID)
        return id;
    labels->scratch.length = 0;
    ps_buffer_add_printable(&labels->scratch, text);
    return ps_map_add(labels->map, ps_buffer_text(&labels->scratch), NULL);
}

uint32_t ps_label_table_add_module(struct ps_label_table *labels, uint32_t leaf)
{
    const uint32_t known = *(const uint32_t *)ps_map_value(labels->map, leaf);
    if (known)
        return known - 1;
    const struct ps_label parts = ps_label_parse(ps_label_table_text(labels, leaf));
    labels->scratch.length = 0;
    ps_label_format(&(struct ps_label){.outside = true, .module = parts.module}, &labels->scratch);
    const uint32_t module = ps_map_add(labels->map, ps_buffer_text(&labels->scratch), NULL);
    *(uint32_t *)ps_map_value(labels->map, leaf) = module + 1;
    return module;
}

struct ps_text ps_label_table_text(const struct ps_label_table *labels, uint32_t id)
{
    return ps_map_key(labels->map, id);
}

uint32_t ps_label_table_count(const struct ps_label_table *labels)
{
    return ps_map_count(labels->map);
}

size_t ps_label_table_bytes(const struct ps_label_table *labels)
{
    return ps_map_bytes(labels->map);
}

size_t ps_label_table_cache_bytes(const struct ps_label_table *labels)
{
    enum { LEAST_BYTES = 8 << 20, BYTES_PER_LABEL = 256, MOST_BYTES = 64 << 20 };
    const size_t bytes = (size_t)ps_map_count(labels->map) * BYTES_PER_LABEL;
    return PS_MIN(PS_MAX(bytes, LEAST_BYTES), MOST_BYTES);
}

bool ps_label_table_check(const struct ps_label_table *labels, size_t row_bytes, struct ps_error *error)
{
    if (row_bytes + ps_label_table_bytes(labels) <= PS_MAX_TABLE_BYTES)
        return true;
    return ps_fail(error, "more distinct functions than fit the limit of %d MiB; narrow the stream with grep",
                   PS_MAX_TABLE_BYTES >> 20);
}
