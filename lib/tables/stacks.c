// Interning labels, and counting samples by stack.
#include "profstream/stacks.h"

#include "profstream/alloc.h"
#include "profstream/label.h"
#include "profstream/limits.h"
#include "profstream/site.h"

enum { CACHE_BYTES = 8 << 20 };

struct ps_labels {
    struct ps_map *map;   // to the id of the label's module plus one, once asked for
    struct ps_map *sites; // a label's id and an address, to the site's id
    struct ps_buffer scratch;
};

// A cache key is this, then the addresses, innermost first, and then the stack's text.
struct key_head {
    uint32_t thread, outside, address_count;
};

struct ps_stack_cache {
    struct ps_labels *labels;
    ps_stack_visitor *visit;
    void *context;
    struct ps_map *counts;
    struct ps_buffer key;
    uint32_t *ids;
    uint64_t *addresses;
    size_t id_capacity, address_capacity;
};

struct ps_text ps_stack_pop(struct ps_text *stack)
{
    const struct ps_text whole = *stack;
    const char *separator = ps_text_last_byte(whole, ';');
    *stack = separator ? ps_text_between(whole.bytes, separator) : (struct ps_text){0};
    return separator ? ps_text_between(separator + 1, whole.bytes + whole.length) : whole;
}

struct ps_labels *ps_labels_create(void)
{
    struct ps_labels *labels = ps_alloc(1, sizeof *labels);
    labels->map = ps_map_create(sizeof(uint32_t));
    labels->sites = ps_map_create(sizeof(uint32_t));
    return labels;
}

void ps_labels_destroy(struct ps_labels *labels)
{
    if (!labels)
        return;
    ps_map_destroy(labels->map);
    ps_map_destroy(labels->sites);
    ps_buffer_free(&labels->scratch);
    free(labels);
}

uint32_t ps_labels_add(struct ps_labels *labels, struct ps_text text)
{
    // Only clean labels are kept, so one that is found needs no cleaning.
    const uint32_t id = ps_map_find(labels->map, text);
    if (id != PS_NO_ID)
        return id;
    labels->scratch.length = 0;
    ps_buffer_add_printable(&labels->scratch, text);
    return ps_map_add(labels->map, ps_buffer_text(&labels->scratch), NULL);
}

uint32_t ps_labels_add_module(struct ps_labels *labels, uint32_t leaf)
{
    const uint32_t known = *(const uint32_t *)ps_map_value(labels->map, leaf);
    if (known)
        return known - 1;
    const struct ps_label parts = ps_label_parse(ps_labels_text(labels, leaf));
    labels->scratch.length = 0;
    ps_label_format(&(struct ps_label){.outside = true, .module = parts.module}, &labels->scratch);
    const uint32_t module = ps_map_add(labels->map, ps_buffer_text(&labels->scratch), NULL);
    *(uint32_t *)ps_map_value(labels->map, leaf) = module + 1;
    return module;
}

uint32_t ps_labels_add_site(struct ps_labels *labels, uint32_t label, uint64_t address)
{
    const uint64_t key[] = {label, address};
    bool is_new;
    uint32_t *site = ps_map_value(labels->sites, ps_map_add(labels->sites, PS_KEY(key), &is_new));
    if (is_new) {
        labels->scratch.length = 0;
        ps_site_format(ps_labels_text(labels, label), address, &labels->scratch);
        *site = ps_map_add(labels->map, ps_buffer_text(&labels->scratch), NULL);
    }
    return *site;
}

struct ps_text ps_labels_text(const struct ps_labels *labels, uint32_t id)
{
    return ps_map_key(labels->map, id);
}

uint32_t ps_labels_count(const struct ps_labels *labels)
{
    return ps_map_count(labels->map);
}

bool ps_labels_check(const struct ps_labels *labels, size_t row_bytes, struct ps_error *error)
{
    return row_bytes + (labels ? ps_map_bytes(labels->map) : 0) <= PS_MAX_TABLE_BYTES ||
           ps_fail(error, "more distinct functions than fit the limit of %d MiB; narrow the stream with grep",
                   PS_MAX_TABLE_BYTES >> 20);
}

struct ps_stack_cache *ps_stack_cache_create(struct ps_labels *labels, ps_stack_visitor *visit, void *context)
{
    struct ps_stack_cache *cache = ps_alloc(1, sizeof *cache);
    *cache = (struct ps_stack_cache){.labels = labels, .visit = visit, .context = context};
    cache->counts = ps_map_create(sizeof(uint64_t));
    return cache;
}

void ps_stack_cache_destroy(struct ps_stack_cache *cache)
{
    if (!cache)
        return;
    ps_map_destroy(cache->counts);
    ps_buffer_free(&cache->key);
    free(cache->ids);
    free(cache->addresses);
    free(cache);
}

static void add(struct ps_stack_cache *cache, uint32_t thread, const struct ps_sample *sample,
                bool by_address)
{
    const struct key_head head = {thread, (sample->flags & PS_FLAG_OUTSIDE) != 0,
                                  by_address ? (uint32_t)sample->word_count + 1 : 0};
    cache->key.length = 0;
    ps_buffer_add(&cache->key, PS_KEY(head));
    if (by_address)
        ps_sites_pack(sample, &cache->key);
    ps_buffer_add(&cache->key, sample->stack);
    uint64_t *samples = ps_map_at(cache->counts, ps_buffer_text(&cache->key));
    if (++*samples == 1 && ps_map_bytes(cache->counts) > CACHE_BYTES)
        ps_stack_cache_flush(cache);
}

void ps_stack_cache_add(struct ps_stack_cache *cache, uint32_t thread, const struct ps_sample *sample)
{
    add(cache, thread, sample, false);
}

void ps_stack_cache_add_by_address(struct ps_stack_cache *cache, uint32_t thread,
                                   const struct ps_sample *sample)
{
    add(cache, thread, sample, true);
}

static const uint64_t *reverse_addresses(struct ps_stack_cache *cache, const char *bytes, size_t count)
{
    cache->addresses = ps_grow(cache->addresses, &cache->address_capacity, count, sizeof(uint64_t));
    for (size_t i = 0; i < count; i++)
        memcpy(&cache->addresses[count - 1 - i], bytes + i * sizeof(uint64_t), sizeof(uint64_t));
    return cache->addresses;
}

static void deliver(struct ps_stack_cache *cache, struct ps_text key, uint64_t samples)
{
    struct key_head head;
    memcpy(&head, key.bytes, sizeof head);
    const char *words = key.bytes + sizeof head;
    struct ps_text rest =
        ps_text_between(words + head.address_count * sizeof(uint64_t), key.bytes + key.length);
    size_t depth = 0;
    for (struct ps_text label; ps_text_split(&rest, ';', &label); depth++) {
        if (depth == cache->id_capacity)
            cache->ids = ps_grow(cache->ids, &cache->id_capacity, depth + 1, sizeof *cache->ids);
        cache->ids[depth] = ps_labels_add(cache->labels, label);
    }
    const uint64_t *addresses = head.address_count == depth ? reverse_addresses(cache, words, depth) : NULL;
    cache->visit(cache->context,
                 &(struct ps_stack_count){head.thread, head.outside, cache->ids, depth, samples, addresses});
}

void ps_stack_cache_flush(struct ps_stack_cache *cache)
{
    for (uint32_t id = 0; id < ps_map_count(cache->counts); id++)
        deliver(cache, ps_map_key(cache->counts, id), *(const uint64_t *)ps_map_value(cache->counts, id));
    ps_map_clear(cache->counts);
}
