// The stack cache. It is kept small, since its speed is that of the processor's cache: a sample is known
// by its hash alone, samples share their answers, and one is kept only when it comes a second time. One
// look-up in 2^48 takes another sample's answer by chance.
#include "stack_cache.h"

#include "profstream/base/alloc.h"
#include "profstream/base/map.h"

enum { FULL_BYTES = 8 << 20, BUCKET_COUNT = 1 << 14, WAYS = 4 };

struct entry {
    uint64_t key;
    uint32_t chain; // one more than its id in `chains`; 0 for a sample that came only once
    uint32_t dropped;
};

// A chain's key is its words, then their text, then its stack, then its flags.
struct chain {
    uint32_t word_count, text_length;
    uint64_t flags;
};

struct ps_stack_cache {
    struct entry *entries; // in buckets of one cache line each, within `room`
    struct ps_map *chains;
    uint64_t salt;
    struct ps_buffer scratch;

    // Of the last look-up.
    uint64_t key;
    struct entry *bucket, *found;

    char room[(BUCKET_COUNT + 1) * PS_CACHE_LINE_BYTES];
};

struct ps_stack_cache *ps_stack_cache_create(void)
{
    struct ps_stack_cache *cache = ps_alloc(1, sizeof *cache);
    cache->entries = ps_first_cache_line(cache->room);
    cache->chains = ps_map_create(sizeof(struct chain));
    return cache;
}

void ps_stack_cache_destroy(struct ps_stack_cache *cache)
{
    if (!cache)
        return;
    ps_map_destroy(cache->chains);
    ps_buffer_free(&cache->scratch);
    free(cache);
}

// Entries of an earlier age no longer match, which spares wiping them.
void ps_stack_cache_clear(struct ps_stack_cache *cache)
{
    cache->salt = ps_hash(PS_KEY(cache->salt));
    ps_map_clear(cache->chains);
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

static struct ps_stack_answer answer_of(const struct ps_stack_cache *cache, const struct entry *entry)
{
    const struct chain *chain = ps_map_value(cache->chains, entry->chain - 1);
    const struct ps_text key = ps_map_key(cache->chains, entry->chain - 1);
    const char *text = key.bytes + chain->word_count * sizeof(uint64_t),
               *last = key.bytes + key.length - sizeof chain->flags;
    return (struct ps_stack_answer){ps_text_between(text + chain->text_length, last),
                                    (const void *)key.bytes,
                                    {text, chain->text_length},
                                    chain->word_count,
                                    entry->dropped,
                                    chain->flags};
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

bool ps_stack_cache_find(struct ps_stack_cache *cache, uint64_t key, uint64_t context,
                         struct ps_stack_answer *answer)
{
    cache->bucket = bucket_of(cache, key);
    cache->key = key ^ (context + cache->salt);
    cache->found = NULL;
    for (struct entry *entry = cache->bucket; entry < cache->bucket + WAYS; entry++)
        cache->found = entry->key == cache->key ? entry : cache->found;
    if (!cache->found || !cache->found->chain)
        return false;
    *answer = answer_of(cache, cache->found);
    return true;
}

static uint32_t add_chain(struct ps_stack_cache *cache, const struct ps_stack_answer *answer)
{
    struct ps_buffer *key = &cache->scratch;
    key->length = 0;
    ps_buffer_add(key, bytes_of(answer->words, answer->word_count, sizeof *answer->words));
    const size_t text_at = key->length;
    ps_words_format(&(struct ps_sample){.word_count = answer->word_count, .words = answer->words}, key);
    const struct chain chain = {answer->word_count, (uint32_t)(key->length - text_at), answer->flags};
    ps_buffer_add(key, answer->stack);
    ps_buffer_add(key, PS_KEY(answer->flags));
    const uint32_t id = ps_map_add(cache->chains, ps_buffer_text(key), NULL);
    *(struct chain *)ps_map_value(cache->chains, id) = chain;
    return id;
}

// A sample that came once gives way first. Otherwise chance decides.
static struct entry *make_way(const struct ps_stack_cache *cache)
{
    const size_t first = (cache->key >> 32) % WAYS;
    for (size_t i = 0; i < WAYS; i++)
        if (!cache->bucket[(first + i) % WAYS].chain)
            return &cache->bucket[(first + i) % WAYS];
    return &cache->bucket[first];
}

void ps_stack_cache_offer(struct ps_stack_cache *cache, const struct ps_stack_answer *answer)
{
    if (!cache->found)
        *make_way(cache) = (struct entry){.key = cache->key};
    else if (ps_map_bytes(cache->chains) > FULL_BYTES)
        ps_stack_cache_clear(cache);
    else
        *cache->found = (struct entry){cache->key, add_chain(cache, answer) + 1, answer->dropped};
}
