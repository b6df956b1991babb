// Giving each distinct stack an id, and counting its samples.
#include "profstream/profile/stack_table.h"

#include "profstream/base/alloc.h"
#include "profstream/profile/site.h"

// The cache grows with the labels, as the rows of a view do. One of a fixed size would be emptied over and
// over by a program with very many functions, before any stack came a second time.
enum { RECENT_BYTES = 8 << 20, RECENT_BYTES_PER_LABEL = 256, MOST_RECENT_BYTES = 64 << 20 };

// A stack's key is an array of uint32_t: its thread, its flags, and then the ids of its stack frames.
enum { KEY_THREAD, KEY_FLAGS, KEY_FRAMES };
#define HAS_ADDRESSES (UINT32_C(1) << 31) // in KEY_FLAGS

// A key of `recent` is this, then the addresses, innermost first, and then the stack's text.
struct text_head {
    uint32_t thread, flags, address_count;
};

struct ps_stack_table {
    struct ps_stack_options options;
    struct ps_map *stacks;   // from a key to its samples
    struct ps_map *recent;   // from a sample's text to its stack's id plus one
    struct ps_map *site_ids; // from a site to the id of its label plus one, once that was asked for
    struct ps_stack_site *sites;
    size_t site_capacity;
    struct ps_buffer text, key;
};

struct ps_stack_table *ps_stack_table_create(struct ps_stack_options options)
{
    struct ps_stack_table *table = ps_alloc(1, sizeof *table);
    table->options = options;
    table->stacks = ps_map_create(sizeof(uint64_t));
    table->recent = ps_map_create(sizeof(uint32_t));
    table->site_ids = ps_map_create(sizeof(uint32_t));
    return table;
}

void ps_stack_table_destroy(struct ps_stack_table *table)
{
    if (!table)
        return;
    ps_map_destroy(table->stacks);
    ps_map_destroy(table->recent);
    ps_map_destroy(table->site_ids);
    free(table->sites);
    ps_buffer_free(&table->text);
    ps_buffer_free(&table->key);
    free(table);
}

// Replaces each label in the key with the id of its site.
static void intern_sites(struct ps_stack_table *table, const struct text_head *head)
{
    const char *addresses = table->text.bytes + sizeof *head;
    uint32_t *key = (void *)table->key.bytes;
    const size_t depth = table->key.length / sizeof *key - KEY_FRAMES;
    if (head->address_count == depth)
        key[KEY_FLAGS] |= HAS_ADDRESSES;
    for (size_t from_leaf = 0; from_leaf < depth; from_leaf++) {
        uint32_t *frame = &key[KEY_FRAMES + depth - 1 - from_leaf];
        struct ps_stack_site site = {.label = *frame, .flags = from_leaf == 0 ? head->flags : 0};
        if (from_leaf == 0 || head->address_count == depth)
            memcpy(&site.address, addresses + from_leaf * sizeof site.address, sizeof site.address);
        bool is_new;
        *frame = ps_map_add(table->site_ids, PS_KEY(site), &is_new);
        if (is_new) {
            table->sites = ps_grow(table->sites, &table->site_capacity, (size_t)*frame + 1, sizeof site);
            table->sites[*frame] = site;
        }
    }
}

static void start_key(struct ps_stack_table *table, uint32_t thread, uint32_t flags)
{
    const uint32_t start[KEY_FRAMES] = {[KEY_THREAD] = thread, [KEY_FLAGS] = flags};
    table->key.length = 0;
    ps_buffer_add(&table->key, PS_KEY(start));
}

static uint32_t intern(struct ps_stack_table *table, const struct text_head *head, struct ps_text stack)
{
    start_key(table, head->thread, head->flags);
    for (struct ps_text label; ps_text_split(&stack, ';', &label);) {
        const uint32_t id = ps_label_table_add(table->options.labels, label);
        ps_buffer_add(&table->key, PS_KEY(id));
    }
    if (table->options.detail != PS_STACK_LABELS)
        intern_sites(table, head);
    return ps_map_add(table->stacks, ps_buffer_text(&table->key), NULL);
}

static bool is_full(const struct ps_stack_table *table)
{
    const size_t labels = ps_label_table_count(table->options.labels);
    const size_t room = PS_MAX(RECENT_BYTES, labels * RECENT_BYTES_PER_LABEL);
    return ps_map_bytes(table->recent) > PS_MIN(room, MOST_RECENT_BYTES);
}

uint32_t ps_stack_table_add(struct ps_stack_table *table, uint32_t thread, const struct ps_sample *sample,
                            bool *is_new)
{
    const enum ps_stack_detail detail = table->options.detail;
    const struct text_head head = {thread, (uint32_t)sample->flags & table->options.flags,
                                   detail == PS_STACK_LABELS ? 0 : (uint32_t)sample->word_count + 1};
    table->text.length = 0;
    ps_buffer_add(&table->text, PS_KEY(head));
    if (detail != PS_STACK_LABELS) {
        ps_sites_pack(sample, &table->text);
        if (detail == PS_STACK_CALL_SITES)
            memset(table->text.bytes + sizeof head, 0, sizeof sample->ip);
    }
    ps_buffer_add(&table->text, sample->stack);

    uint32_t *known = ps_map_at(table->recent, ps_buffer_text(&table->text));
    if (!*known) {
        if (is_full(table)) {
            if (table->options.is_bounded)
                ps_stack_table_flush(table);
            else
                ps_map_clear(table->recent);
            known = ps_map_at(table->recent, ps_buffer_text(&table->text));
        }
        *known = intern(table, &head, sample->stack) + 1;
    }
    uint64_t *samples = ps_map_value(table->stacks, *known - 1);
    if (is_new)
        *is_new = *samples == 0;
    ++*samples;
    return *known - 1;
}

uint32_t ps_stack_table_add_labels(struct ps_stack_table *table, uint32_t thread, const uint32_t *labels,
                                   size_t depth)
{
    start_key(table, thread, 0);
    ps_buffer_add(&table->key, (struct ps_text){(const char *)labels, depth * sizeof *labels});
    return ps_map_add(table->stacks, ps_buffer_text(&table->key), NULL);
}

void ps_stack_table_flush(struct ps_stack_table *table)
{
    for (uint32_t id = 0; table->options.visit && id < ps_map_count(table->stacks); id++) {
        const struct ps_stack stack = ps_stack_table_stack(table, id);
        table->options.visit(table->options.context, &stack);
    }
    ps_map_clear(table->stacks);
    ps_map_clear(table->recent);
}

uint32_t ps_stack_table_count(const struct ps_stack_table *table)
{
    return ps_map_count(table->stacks);
}

struct ps_stack ps_stack_table_stack(const struct ps_stack_table *table, uint32_t id)
{
    const struct ps_text bytes = ps_map_key(table->stacks, id);
    const uint32_t *key = (const void *)bytes.bytes;
    return (struct ps_stack){
        .thread = key[KEY_THREAD],
        .outside = key[KEY_FLAGS] & PS_FLAG_OUTSIDE,
        .has_addresses = key[KEY_FLAGS] & HAS_ADDRESSES,
        .frames = key + KEY_FRAMES,
        .depth = bytes.length / sizeof *key - KEY_FRAMES,
        .samples = *(const uint64_t *)ps_map_value(table->stacks, id),
        .sites = table->sites,
    };
}

uint32_t ps_stack_table_site_count(const struct ps_stack_table *table)
{
    return ps_map_count(table->site_ids);
}

struct ps_stack_site ps_stack_table_site(const struct ps_stack_table *table, uint32_t id)
{
    return table->sites[id];
}

uint32_t ps_stack_table_site_label(struct ps_stack_table *table, const struct ps_stack *stack, size_t index)
{
    if (!stack->has_addresses)
        return ps_stack_label(stack, index);
    uint32_t *known = ps_map_value(table->site_ids, stack->frames[index]);
    if (!*known) {
        const struct ps_stack_site *site = &table->sites[stack->frames[index]];
        struct ps_buffer text = {0};
        ps_site_format(ps_label_table_text(table->options.labels, site->label), site->address,
                       index + 1 == stack->depth, &text);
        *known = ps_label_table_add(table->options.labels, ps_buffer_text(&text)) + 1;
        ps_buffer_free(&text);
    }
    return *known - 1;
}

void ps_stack_table_format(const struct ps_stack_table *table, const struct ps_stack *stack,
                           struct ps_buffer *out)
{
    for (size_t i = 0; i < stack->depth; i++) {
        if (i > 0)
            ps_buffer_add_byte(out, ';');
        ps_buffer_add(out, ps_label_table_text(table->options.labels, ps_stack_label(stack, i)));
    }
}
