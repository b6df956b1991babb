// A memo remembers a number for each 64-bit hash, so that work on a long key is done once. It keeps no keys,
// which makes a look-up one visit to memory. Among a million keys, the chance that any two are taken for each
// other is one in 37 million. Use a map where the keys themselves are needed.
#ifndef PROFSTREAM_BASE_MEMO_H
#define PROFSTREAM_BASE_MEMO_H

#include "profstream/base/map.h"

struct ps_memo_slot {
    uint64_t hash;
    uint32_t value_plus_one; // 0 marks a free slot
};

// Zeroed, it is empty and ready.
struct ps_memo {
    struct ps_memo_slot *slots;
    size_t slot_mask, count;
    size_t fewest_slots; // a power of two, or 0 for a few
};

void ps_memo_free(struct ps_memo *memo);

// Forgets every hash, in time that follows their number.
void ps_memo_clear(struct ps_memo *memo);

// Returns the number kept for `hash`, or PS_NO_ID.
static inline uint32_t ps_memo_find(const struct ps_memo *memo, uint64_t hash)
{
    if (!memo->slots)
        return PS_NO_ID;
    for (uint64_t at = hash;; at++) {
        const struct ps_memo_slot *slot = &memo->slots[at & memo->slot_mask];
        if (__builtin_expect(slot->hash == hash, 1) || !slot->value_plus_one)
            return slot->value_plus_one - 1;
    }
}

// Keeps `value`, which is not PS_NO_ID, for a hash that has none yet.
void ps_memo_add(struct ps_memo *memo, uint64_t hash, uint32_t value);

// The most bytes that the present hashes take, for callers that bound a cache.
static inline size_t ps_memo_bytes(const struct ps_memo *memo)
{
    return memo->count * 4 * sizeof *memo->slots;
}

// Returns the hash of a number. No two numbers have the same, so a memo of them is exact.
static inline uint64_t ps_hash_number(uint64_t number)
{
    const uint64_t spread = number * UINT64_C(0x9e3779b97f4a7c15);
    return spread ^ spread >> 32;
}

// Returns the hash of a key made of two parts: one that is already hashed, and a number.
static inline uint64_t ps_hash_with(uint64_t hash, uint64_t number)
{
    return hash ^ ps_hash_number(number);
}

#endif
