// The memo of answers. It is kept small, since its speed is that of the processor's cache: a sample is known
// by its hash alone, samples share their answers, and one is kept only when it comes a second time. One
// look-up in 2^48 takes another sample's answer by chance.
#include "memo.h"

#include "profstream/base/alloc.h"
#include "profstream/base/map.h"

enum { FULL_BYTES = 8 << 20, BUCKET_COUNT = 1 << 14, WAYS = 4 };

struct entry {
    uint64_t key;
    uint32_t chain; // one more than its id in `chains`; 0 for a sample that came only once
    uint32_t dropped;
};

// A chain's key is its words, then their spelling, then its stack, then a byte that says whether it is
// broken.
struct chain {
    uint32_t word_count, spelled_length;
};

struct ps_memo {
    struct entry *entries; // in buckets of one cache line each, within `room`
    struct ps_map *chains;
    uint64_t salt;
    struct ps_buffer scratch;

    // Of the last look-up.
    uint64_t key;
    struct entry *bucket, *found;

    char room[(BUCKET_COUNT + 1) * PS_CACHE_LINE_BYTES];
};

struct ps_memo *ps_memo_create(void)
{
    struct ps_memo *memo = ps_alloc(1, sizeof *memo);
    memo->entries = ps_first_cache_line(memo->room);
    memo->chains = ps_map_create(sizeof(struct chain));
    return memo;
}

void ps_memo_destroy(struct ps_memo *memo)
{
    if (!memo)
        return;
    ps_map_destroy(memo->chains);
    ps_buffer_free(&memo->scratch);
    free(memo);
}

// Entries of an earlier age no longer match, which spares wiping them.
void ps_memo_clear(struct ps_memo *memo)
{
    memo->salt = ps_hash(PS_KEY(memo->salt));
    ps_map_clear(memo->chains);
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

static struct ps_answer answer_of(const struct ps_memo *memo, const struct entry *entry)
{
    const struct chain *chain = ps_map_value(memo->chains, entry->chain - 1);
    const struct ps_text key = ps_map_key(memo->chains, entry->chain - 1);
    const char *spelled = key.bytes + chain->word_count * sizeof(uint64_t),
               *last = key.bytes + key.length - 1;
    return (struct ps_answer){ps_text_between(spelled + chain->spelled_length, last),
                              (const void *)key.bytes,
                              {spelled, chain->spelled_length},
                              chain->word_count,
                              entry->dropped,
                              *last != 0};
}

void ps_memo_begin(struct ps_memo *memo, const struct ps_sample *sample)
{
    memo->key =
        hash_words(sample) + ((uint64_t)sample->tid << 1 | ((sample->flags & PS_FLAG_SCAN_LIMIT) != 0));
    memo->bucket = memo->entries + memo->key % BUCKET_COUNT * WAYS;
    __builtin_prefetch(memo->bucket);
}

bool ps_memo_find(struct ps_memo *memo, uint64_t context, struct ps_answer *answer)
{
    memo->key ^= context + memo->salt;
    memo->found = NULL;
    for (struct entry *entry = memo->bucket; entry < memo->bucket + WAYS; entry++)
        memo->found = entry->key == memo->key ? entry : memo->found;
    if (!memo->found || !memo->found->chain)
        return false;
    *answer = answer_of(memo, memo->found);
    return true;
}

static uint32_t add_chain(struct ps_memo *memo, const struct ps_answer *answer)
{
    struct ps_buffer *key = &memo->scratch;
    key->length = 0;
    ps_buffer_add(key, bytes_of(answer->words, answer->word_count, sizeof *answer->words));
    const size_t spelled_at = key->length;
    ps_words_format(&(struct ps_sample){.word_count = answer->word_count, .words = answer->words}, key);
    const struct chain chain = {answer->word_count, (uint32_t)(key->length - spelled_at)};
    ps_buffer_add(key, answer->stack);
    ps_buffer_add_byte(key, (char)answer->is_broken);
    const uint32_t id = ps_map_add(memo->chains, ps_buffer_text(key), NULL);
    *(struct chain *)ps_map_value(memo->chains, id) = chain;
    return id;
}

// A sample that came once gives way first. Otherwise chance decides.
static struct entry *make_way(const struct ps_memo *memo)
{
    const size_t first = (memo->key >> 32) % WAYS;
    for (size_t i = 0; i < WAYS; i++)
        if (!memo->bucket[(first + i) % WAYS].chain)
            return &memo->bucket[(first + i) % WAYS];
    return &memo->bucket[first];
}

void ps_memo_offer(struct ps_memo *memo, const struct ps_answer *answer)
{
    if (!memo->found)
        *make_way(memo) = (struct entry){.key = memo->key};
    else if (ps_map_bytes(memo->chains) > FULL_BYTES)
        ps_memo_clear(memo);
    else
        *memo->found = (struct entry){memo->key, add_chain(memo, answer) + 1, answer->dropped};
}
