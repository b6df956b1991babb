// Giving each distinct stack an id, and counting its samples.
#include "profstream/profile/stacks/stack_table.h"

#include "profstream/base/alloc.h"
#include "profstream/base/memo.h"
#include "profstream/profile/stacks/site.h"

// A stack's key is an array of uint32_t: its thread, its flags, and then the ids of its stack frames.
enum { KEY_THREAD, KEY_FLAGS, KEY_FRAMES };
#define HAS_ADDRESSES (UINT32_C(1) << 31) // in KEY_FLAGS

struct ps_stack_table {
    struct ps_stack_options options;
    struct ps_map *stacks;   // from a key to its samples
    struct ps_memo recent;   // from what a sample shows to its stack's id
    struct ps_map *site_ids; // from a site to the id of its label plus one, once that was asked for
    struct ps_stack_site *sites;
    size_t site_capacity;
    struct ps_buffer addresses; // of the present sample, innermost first
    struct ps_buffer key;
};

struct ps_stack_table *ps_stack_table_create(struct ps_stack_options options)
{
    struct ps_stack_table *table = ps_alloc(1, sizeof *table);
    table->options = options;
    table->stacks = ps_map_create(sizeof(uint64_t));
    table->site_ids = ps_map_create(sizeof(uint32_t));
    return table;
}

void ps_stack_table_destroy(struct ps_stack_table *table)
{
    if (!table)
        return;
    ps_map_destroy(table->stacks);
    ps_memo_free(&table->recent);
    ps_map_destroy(table->site_ids);
    free(table->sites);
    ps_buffer_free(&table->addresses);
    ps_buffer_free(&table->key);
    free(table);
}

// Replaces each label in the key with the id of its site.
static void intern_sites(struct ps_stack_table *table, uint32_t flags)
{
    const char *addresses = table->addresses.bytes;
    uint32_t *key = (void *)table->key.bytes;
    const size_t depth = table->key.length / sizeof *key - KEY_FRAMES;
    const bool has_addresses = table->addresses.length == depth * sizeof(uint64_t);
    if (has_addresses)
        key[KEY_FLAGS] |= HAS_ADDRESSES;
    for (size_t from_leaf = 0; from_leaf < depth; from_leaf++) {
        uint32_t *frame = &key[KEY_FRAMES + depth - 1 - from_leaf];
        struct ps_stack_site site = {.label = *frame, .flags = from_leaf == 0 ? flags : 0};
        if (from_leaf == 0 || has_addresses)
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

static uint32_t intern(struct ps_stack_table *table, uint32_t thread, uint32_t flags, struct ps_text stack)
{
    start_key(table, thread, flags);
    for (struct ps_text label; ps_text_split(&stack, ';', &label);) {
        const uint32_t id = ps_label_table_add(table->options.labels, label);
        ps_buffer_add(&table->key, PS_KEY(id));
    }
    if (table->options.detail != PS_STACK_LABELS)
        intern_sites(table, flags);
    return ps_map_add(table->stacks, ps_buffer_text(&table->key), NULL);
}

static uint64_t hash_addresses(struct ps_stack_table *table, const struct ps_sample *sample)
{
    table->addresses.length = 0;
    ps_sites_pack(sample, &table->addresses);
    if (table->options.detail == PS_STACK_CALL_SITES)
        memset(table->addresses.bytes, 0, sizeof sample->ip);
    return ps_hash(ps_buffer_text(&table->addresses));
}

bool ps_stack_table_is_full(const struct ps_stack_table *table)
{
    return ps_memo_bytes(&table->recent) + ps_map_bytes(table->stacks) >
           ps_label_table_cache_bytes(table->options.labels);
}

static void make_room(struct ps_stack_table *table)
{
    if (table->options.is_bounded && ps_stack_table_is_full(table))
        ps_stack_table_flush(table);
    else if (ps_memo_bytes(&table->recent) > ps_label_table_cache_bytes(table->options.labels))
        ps_memo_clear(&table->recent);
}

static inline uint64_t hash_sample(struct ps_stack_table *table, uint32_t thread,
                                   const struct ps_sample *sample)
{
    const uint32_t flags = (uint32_t)sample->flags & table->options.flags;
    const uint64_t hash = ps_hash_with(ps_sample_stack_hash(sample), (uint64_t)thread << 32 | flags);
    return table->options.detail == PS_STACK_LABELS ? hash : hash + hash_addresses(table, sample);
}

uint32_t ps_stack_table_add(struct ps_stack_table *table, uint32_t thread, const struct ps_sample *sample,
                            bool *is_new)
{
    const uint64_t hash = hash_sample(table, thread, sample);
    uint32_t id = ps_memo_find(&table->recent, hash);
    if (id == PS_NO_ID) {
        make_room(table);
        id = intern(table, thread, (uint32_t)sample->flags & table->options.flags, sample->stack);
        ps_memo_add(&table->recent, hash, id);
    }
    uint64_t *samples = ps_map_value(table->stacks, id);
    if (is_new)
        *is_new = *samples == 0;
    ++*samples;
    return id;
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
    ps_memo_clear(&table->recent);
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
