// The memo of answers. It is kept small, since its speed is that of the processor's cache: a sample is known
// by a 128-bit hash alone, samples share their answers, and one is kept only when it comes a second time.
#include "memo.h"

#include "profstream/alloc.h"
#include "profstream/map.h"

enum { FULL_BYTES = 8 << 20, SEEN_SLOTS = 1 << 15 };

struct entry {
    uint32_t chain; // its id in `chains`
    uint16_t dropped;
    bool is_broken;
};

// A chain's key is its words, then their spelling, then its stack.
struct chain {
    uint32_t word_count, spelled_length;
};

struct ps_memo {
    struct ps_map *entries, *chains;
    struct ps_wide_hash key; // of the last look-up
    struct ps_buffer scratch;
    uint16_t seen[SEEN_SLOTS]; // more bits of the last key that fell in each slot
};

struct ps_memo *ps_memo_create(void)
{
    struct ps_memo *memo = ps_alloc(1, sizeof *memo);
    memo->entries = ps_map_create(sizeof(struct entry));
    memo->chains = ps_map_create(sizeof(struct chain));
    return memo;
}

void ps_memo_destroy(struct ps_memo *memo)
{
    if (!memo)
        return;
    ps_map_destroy(memo->entries);
    ps_map_destroy(memo->chains);
    ps_buffer_free(&memo->scratch);
    free(memo);
}

void ps_memo_clear(struct ps_memo *memo)
{
    ps_map_clear(memo->entries);
    ps_map_clear(memo->chains);
}

static struct ps_text bytes_of(const void *items, size_t count, size_t item_size)
{
    return (struct ps_text){items, count * item_size};
}

static struct ps_wide_hash key_of(uint64_t context, const struct ps_sample *sample)
{
    if (sample->spelled_words.length)
        return ps_hash_wide(sample->spelled_words, context);
    if (sample->offsets)
        context += ps_hash(bytes_of(sample->offsets, sample->word_count, sizeof *sample->offsets));
    return ps_hash_wide(bytes_of(sample->words, sample->word_count, sizeof *sample->words), ~context);
}

bool ps_memo_find(struct ps_memo *memo, uint64_t context, const struct ps_sample *sample,
                  struct ps_answer *answer)
{
    memo->key = key_of(context, sample);
    const struct entry *entry = ps_map_get(memo->entries, PS_KEY(memo->key));
    if (!entry)
        return false;
    const struct chain *chain = ps_map_value(memo->chains, entry->chain);
    const struct ps_text key = ps_map_key(memo->chains, entry->chain);
    const char *spelled = key.bytes + chain->word_count * sizeof *answer->words;
    *answer = (struct ps_answer){ps_text_between(spelled + chain->spelled_length, key.bytes + key.length),
                                 (const void *)key.bytes,
                                 {spelled, chain->spelled_length},
                                 chain->word_count,
                                 entry->dropped,
                                 entry->is_broken};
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
    const uint32_t id = ps_map_add(memo->chains, ps_buffer_text(key), NULL);
    *(struct chain *)ps_map_value(memo->chains, id) = chain;
    return id;
}

void ps_memo_offer(struct ps_memo *memo, const struct ps_answer *answer)
{
    uint16_t *seen = &memo->seen[memo->key.low % SEEN_SLOTS];
    const bool recurs = *seen == (uint16_t)memo->key.high;
    *seen = (uint16_t)memo->key.high;
    if (!recurs)
        return;
    if (ps_map_bytes(memo->entries) + ps_map_bytes(memo->chains) > FULL_BYTES)
        ps_memo_clear(memo);
    const struct entry entry = {add_chain(memo, answer), (uint16_t)answer->dropped, answer->is_broken};
    *(struct entry *)ps_map_at(memo->entries, PS_KEY(memo->key)) = entry;
}
