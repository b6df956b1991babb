// The memo of answers. A sample is kept only when it comes a second time, so those that never recur cost
// no copying and push out no others.
#include "memo.h"

#include "profstream/alloc.h"
#include "profstream/map.h"

enum { FULL_BYTES = 12 << 20, SEEN_SLOTS = 1 << 16 };

struct entry {
    uint32_t words_at; // in `store`; the stack follows the words
    uint32_t stack_length, word_count, dropped;
    bool is_broken;
};

struct ps_memo {
    struct ps_map *entries;
    struct ps_buffer store, key;
    uint16_t seen[SEEN_SLOTS]; // more bits of the hash of the last key that fell in each slot
};

struct ps_memo *ps_memo_create(void)
{
    struct ps_memo *memo = ps_alloc(1, sizeof *memo);
    memo->entries = ps_map_create(sizeof(struct entry));
    return memo;
}

void ps_memo_destroy(struct ps_memo *memo)
{
    if (!memo)
        return;
    ps_map_destroy(memo->entries);
    ps_buffer_free(&memo->store);
    ps_buffer_free(&memo->key);
    free(memo);
}

void ps_memo_clear(struct ps_memo *memo)
{
    ps_map_clear(memo->entries);
    memo->store.length = 0;
}

bool ps_memo_find(struct ps_memo *memo, struct ps_text context, const struct ps_sample *sample,
                  struct ps_answer *answer)
{
    const size_t count = sample->word_count;
    memo->key.length = 0;
    ps_buffer_add(&memo->key, context);
    ps_buffer_add(&memo->key, (struct ps_text){(const char *)sample->words, count * sizeof *sample->words});
    // The odd length sets a key with offsets apart from any without.
    if (sample->offsets) {
        ps_buffer_add(&memo->key,
                      (struct ps_text){(const char *)sample->offsets, count * sizeof *sample->offsets});
        ps_buffer_add_byte(&memo->key, '@');
    }
    const struct entry *entry = ps_map_get(memo->entries, ps_buffer_text(&memo->key));
    if (!entry)
        return false;
    const uint64_t *words = (const void *)(memo->store.bytes + entry->words_at);
    *answer = (struct ps_answer){{(const char *)(words + entry->word_count), entry->stack_length},
                                 words,
                                 entry->word_count,
                                 entry->dropped,
                                 entry->is_broken};
    return true;
}

void ps_memo_offer(struct ps_memo *memo, const struct ps_answer *answer)
{
    const uint64_t hash = ps_hash(ps_buffer_text(&memo->key));
    uint16_t *seen = &memo->seen[hash % SEEN_SLOTS];
    const bool recurs = *seen == hash >> 48;
    *seen = (uint16_t)(hash >> 48);
    if (!recurs)
        return;
    if (ps_map_bytes(memo->entries) + memo->store.length > FULL_BYTES)
        ps_memo_clear(memo);
    struct ps_buffer *store = &memo->store;
    while (store->length % sizeof *answer->words)
        ps_buffer_add_byte(store, 0);
    *(struct entry *)ps_map_at(memo->entries, ps_buffer_text(&memo->key)) =
        (struct entry){(uint32_t)store->length, (uint32_t)answer->stack.length, answer->word_count,
                       answer->dropped, answer->is_broken};
    ps_buffer_add(store,
                  (struct ps_text){(const char *)answer->words, answer->word_count * sizeof *answer->words});
    ps_buffer_add(store, answer->stack);
}
