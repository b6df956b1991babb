// Giving each distinct stack a number.
#include "profstream/profile/stack_table.h"

#include "profstream/base/alloc.h"
#include "profstream/profile/site.h"
#include "profstream/profile/stack_key.h"

enum { RECENT_BYTES = 8 << 20 };

struct ps_stack_table {
    enum ps_stack_detail detail;
    struct ps_label_table *labels;
    struct ps_map *sites;
    struct ps_map *stacks; // a thread and then frame ids, to samples
    struct ps_map *recent; // stacks as the stream spells them, to their ids, so that few are taken apart
    struct ps_buffer spelling, key;
};

// A spelling is this, then the addresses, innermost first, and then the stack's text.
struct spelling_head {
    uint32_t thread, leaf_flags, address_count;
};

struct ps_stack_table *ps_stack_table_create(enum ps_stack_detail detail)
{
    struct ps_stack_table *table = ps_alloc(1, sizeof *table);
    table->detail = detail;
    table->labels = ps_label_table_create();
    table->sites = ps_map_create(0);
    table->stacks = ps_map_create(sizeof(uint64_t));
    table->recent = ps_map_create(sizeof(uint32_t));
    return table;
}

void ps_stack_table_destroy(struct ps_stack_table *table)
{
    if (!table)
        return;
    ps_label_table_destroy(table->labels);
    ps_map_destroy(table->sites);
    ps_map_destroy(table->stacks);
    ps_map_destroy(table->recent);
    ps_buffer_free(&table->spelling);
    ps_buffer_free(&table->key);
    free(table);
}

// Replaces each label id in the key with the id of its site.
static void name_sites(struct ps_stack_table *table, const struct spelling_head *head)
{
    const char *addresses = table->spelling.bytes + sizeof *head;
    const size_t depth = table->key.length / sizeof(uint32_t) - 1;
    for (size_t from_leaf = 0; from_leaf < depth; from_leaf++) {
        char *frame = table->key.bytes + (depth - from_leaf) * sizeof(uint32_t);
        struct ps_stack_site site = {.flags = from_leaf == 0 ? head->leaf_flags : 0};
        memcpy(&site.label, frame, sizeof site.label);
        if (from_leaf == 0 || head->address_count == depth)
            memcpy(&site.address, addresses + from_leaf * sizeof site.address, sizeof site.address);
        const uint32_t id = ps_map_add(table->sites, PS_KEY(site), NULL);
        memcpy(frame, &id, sizeof id);
    }
}

static uint32_t intern(struct ps_stack_table *table, const struct spelling_head *head, struct ps_text stack)
{
    table->key.length = 0;
    ps_buffer_add(&table->key, PS_KEY(head->thread));
    for (struct ps_text label; ps_text_split(&stack, ';', &label);) {
        const uint32_t id = ps_label_table_add(table->labels, label);
        ps_buffer_add(&table->key, PS_KEY(id));
    }
    if (table->detail == PS_STACK_SITES)
        name_sites(table, head);
    return ps_map_add(table->stacks, ps_buffer_text(&table->key), NULL);
}

uint32_t ps_stack_table_add(struct ps_stack_table *table, uint32_t thread, const struct ps_sample *sample)
{
    const bool has_sites = table->detail == PS_STACK_SITES;
    const struct spelling_head head = {thread,
                                       (uint32_t)(sample->flags & (PS_FLAG_OUTSIDE | PS_FLAG_WAITING)),
                                       has_sites ? (uint32_t)sample->word_count + 1 : 0};
    table->spelling.length = 0;
    ps_buffer_add(&table->spelling, PS_KEY(head));
    if (has_sites)
        ps_sites_pack(sample, &table->spelling);
    ps_buffer_add(&table->spelling, sample->stack);

    bool is_new;
    const uint32_t spelled = ps_map_add(table->recent, ps_buffer_text(&table->spelling), &is_new);
    uint32_t *known = ps_map_value(table->recent, spelled);
    if (is_new)
        *known = intern(table, &head, sample->stack);
    const uint32_t id = *known;
    if (is_new && ps_map_bytes(table->recent) > RECENT_BYTES)
        ps_map_clear(table->recent);
    ++*(uint64_t *)ps_map_value(table->stacks, id);
    return id;
}

uint32_t ps_stack_table_count(const struct ps_stack_table *table)
{
    return ps_map_count(table->stacks);
}

struct ps_stack ps_stack_table_stack(const struct ps_stack_table *table, uint32_t id)
{
    struct ps_text key = ps_map_key(table->stacks, id);
    const uint32_t thread = ps_stack_key_take(&key);
    return (struct ps_stack){thread, key, key.length / sizeof(uint32_t),
                             *(const uint64_t *)ps_map_value(table->stacks, id)};
}

const struct ps_label_table *ps_stack_table_labels(const struct ps_stack_table *table)
{
    return table->labels;
}

uint32_t ps_stack_table_site_count(const struct ps_stack_table *table)
{
    return ps_map_count(table->sites);
}

struct ps_stack_site ps_stack_table_site(const struct ps_stack_table *table, uint32_t frame_id)
{
    struct ps_stack_site site;
    memcpy(&site, ps_map_key(table->sites, frame_id).bytes, sizeof site);
    return site;
}
