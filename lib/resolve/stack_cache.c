// The stack cache has two levels. A sample whose raw words came before finds its answer at once. One with new
// words must be unwound, but most then turn out to have a known chain, which need not be labelled again.
//
// The first level is kept small, since its speed is that of the processor's cache: a sample is known by its
// hash alone. One look-up in 2^46 takes another sample's answer by chance.
#include "stack_cache.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"
#include "profstream/base/memo.h"

enum { FULL_BYTES = 6 << 20, BUCKET_COUNT = 1 << 14, WAYS = 4 };

struct entry {
    uint64_t key;
    uint32_t chain; // one more than its id; 0 marks a free entry
    uint16_t dropped;
    bool has_recurred;
};
_Static_assert(PS_MAX_WORDS <= UINT16_MAX, "an entry must hold the number of dropped words");

struct ps_stack_cache {
    struct entry *entries; // in buckets of one cache line each, within `room`
    uint64_t salt;

    struct ps_chain **chains; // by id. Each one's words and texts follow it in memory
    size_t chain_count, chain_capacity, chain_bytes;
    struct ps_memo chain_ids;
    struct ps_buffer words_text;

    // Of the last look-up.
    uint64_t key;
    struct entry *bucket;

    char room[(BUCKET_COUNT + 1) * PS_CACHE_LINE_BYTES];
};

struct ps_stack_cache *ps_stack_cache_create(void)
{
    struct ps_stack_cache *cache = ps_alloc(1, sizeof *cache);
    cache->entries = ps_first_cache_line(cache->room);
    return cache;
}

void ps_stack_cache_destroy(struct ps_stack_cache *cache)
{
    if (!cache)
        return;
    ps_stack_cache_empty(cache);
    free(cache->chains);
    ps_memo_free(&cache->chain_ids);
    ps_buffer_free(&cache->words_text);
    free(cache);
}

// Entries of an earlier age no longer match, which spares wiping them.
void ps_stack_cache_forget(struct ps_stack_cache *cache)
{
    cache->salt = ps_hash(PS_KEY(cache->salt));
    ps_memo_clear(&cache->chain_ids);
}

bool ps_stack_cache_is_full(const struct ps_stack_cache *cache)
{
    return cache->chain_bytes + ps_memo_bytes(&cache->chain_ids) > FULL_BYTES;
}

void ps_stack_cache_empty(struct ps_stack_cache *cache)
{
    ps_stack_cache_forget(cache);
    while (cache->chain_count > 0)
        free(cache->chains[--cache->chain_count]);
    cache->chain_bytes = 0;
}

static struct ps_text bytes_of(const void *items, size_t count, size_t item_size)
{
    return (struct ps_text){items, count * item_size};
}

static uint64_t hash_words(const struct ps_sample *sample)
{
    if (sample->words_text.length)
        return ps_hash(sample->words_text);
    const uint64_t hash = ~ps_hash(bytes_of(sample->words, sample->word_count, sizeof *sample->words));
    return sample->offsets
               ? hash + ps_hash(bytes_of(sample->offsets, sample->word_count, sizeof *sample->offsets))
               : hash;
}

static struct entry *bucket_of(const struct ps_stack_cache *cache, uint64_t key)
{
    return cache->entries + key % BUCKET_COUNT * WAYS;
}

uint64_t ps_stack_cache_expect(const struct ps_stack_cache *cache, const struct ps_sample *sample)
{
    const uint64_t key =
        hash_words(sample) + ((uint64_t)sample->tid << 1 | ((sample->flags & PS_FLAG_SCAN_LIMIT) != 0));
    __builtin_prefetch(bucket_of(cache, key));
    return key;
}

struct ps_stack_answer ps_stack_cache_find(struct ps_stack_cache *cache, uint64_t key, uint64_t context)
{
    cache->bucket = bucket_of(cache, key);
    cache->key = key ^ (context + cache->salt);
    struct entry *found = NULL;
#pragma GCC unroll 4
    for (size_t i = 0; i < WAYS; i++)
        found = cache->bucket[i].key == cache->key ? &cache->bucket[i] : found;
    if (!found || found->chain - 1 >= cache->chain_count)
        return (struct ps_stack_answer){0};
    found->has_recurred = true;
    return (struct ps_stack_answer){cache->chains[found->chain - 1], found->dropped};
}

uint32_t ps_stack_cache_find_chain(const struct ps_stack_cache *cache, uint64_t hash)
{
    return ps_memo_find(&cache->chain_ids, hash);
}

static struct ps_text copy_to(char **end, struct ps_text text)
{
    const struct ps_text copy = {memcpy(*end, text.bytes, text.length), text.length};
    *end += text.length;
    return copy;
}

uint32_t ps_stack_cache_add_chain(struct ps_stack_cache *cache, uint64_t hash, const struct ps_chain *chain)
{
    const struct ps_text words = bytes_of(chain->words, chain->word_count, sizeof *chain->words);
    const struct ps_text fresh = bytes_of(chain->fresh, chain->fresh_count, sizeof *chain->fresh);
    cache->words_text.length = 0;
    ps_words_format(&(struct ps_sample){.word_count = chain->word_count, .words = chain->words},
                    &cache->words_text);
    const size_t size =
        sizeof *chain + cache->words_text.length + chain->stack.length + words.length + fresh.length;
    struct ps_chain *copy = ps_resize(NULL, size, 1);
    char *end = (char *)(copy + 1);
    *copy = *chain;
    copy->words = (const void *)copy_to(&end, words).bytes;
    copy->fresh = (const void *)copy_to(&end, fresh).bytes;
    copy->words_text = copy_to(&end, ps_buffer_text(&cache->words_text));
    copy->stack = copy_to(&end, chain->stack);
    copy->stack_hash = ps_hash(chain->stack);

    const uint32_t id = (uint32_t)cache->chain_count++;
    cache->chains =
        ps_grow(cache->chains, &cache->chain_capacity, cache->chain_count, sizeof(struct ps_chain *));
    cache->chains[id] = copy;
    cache->chain_bytes += size;
    ps_memo_add(&cache->chain_ids, hash, id);
    return id;
}

// A free entry is taken first, and then one whose sample came only once. Otherwise chance decides.
static struct entry *make_way(const struct ps_stack_cache *cache)
{
    const size_t first = (cache->key >> 32) % WAYS;
    struct entry *chosen = &cache->bucket[first];
    for (size_t i = 1; i < WAYS && chosen->chain; i++) {
        struct entry *entry = &cache->bucket[(first + i) % WAYS];
        if (!entry->chain || (chosen->has_recurred && !entry->has_recurred))
            chosen = entry;
    }
    return chosen;
}

struct ps_stack_answer ps_stack_cache_answer(struct ps_stack_cache *cache, uint32_t chain_id,
                                             uint32_t dropped)
{
    *make_way(cache) = (struct entry){cache->key, chain_id + 1, .dropped = (uint16_t)dropped};
    return (struct ps_stack_answer){cache->chains[chain_id], dropped};
}
