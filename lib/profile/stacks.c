// Counting samples by stack.
#include "profstream/profile/stacks.h"

#include "profstream/base/alloc.h"
#include "profstream/profile/site.h"

enum { CACHE_BYTES = 8 << 20 };

// A cache key is this, then the addresses, innermost first, and then the stack's text.
struct key_head {
    uint32_t thread, outside, address_count;
};

struct ps_stack_cache {
    struct ps_label_table *labels;
    ps_stack_visitor *visit;
    void *context;
    struct ps_map *counts;
    struct ps_buffer key;
    uint32_t *ids;
    uint64_t *addresses;
    size_t id_capacity, address_capacity;
};

struct ps_stack_cache *ps_stack_cache_create(struct ps_label_table *labels, ps_stack_visitor *visit,
                                             void *context)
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
        cache->ids[depth] = ps_label_table_add(cache->labels, label);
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
