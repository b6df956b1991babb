// Caching the verdict on each code address.
#include "verdicts.h"

#include "chain.h"
#include "classic.h"
#include "profstream/base/alloc.h"

enum { SLOT_BITS = 14, MAX_RETURNS = 2 * PS_MAX_WORDS, LEAVES_FULL_BYTES = 8 << 20 };

// The way into `words` without a call, for the loop that sees every word. A collision costs one look-up.
// Zeroed, it rightly says that the word 0 is no return address.
struct word_slot {
    uint64_t word;
    const struct ps_return *verdict; // NULL if it is none
};

// The same for `leaves`.
struct leaf_slot {
    uint64_t ip, module_offset;
    struct ps_text module; // as the sample had it
    struct ps_leaf verdict;
    uint64_t age; // one more than the cache's, while the slot is in use
};

struct leaf {
    struct leaf_slot slot;
    struct ps_return place;
    struct ps_outside_leaf outside; // if the place has no routine
};

struct ps_verdicts {
    const struct ps_layout *layout;
    uint64_t layout_version;
    uint32_t age;
    struct ps_outside *outside;
    struct ps_map *leaves; // by IP
    struct ps_map *words;  // each value points into `returns`, or is NULL
    struct word_slot slots[1 << SLOT_BITS];
    struct leaf_slot *leaf_slots; // within `leaf_room`
    char leaf_room[(sizeof(struct leaf_slot) << SLOT_BITS) + PS_CACHE_LINE_BYTES];
    struct ps_return returns[MAX_RETURNS]; // by the id of their word, so that they never move
};

struct ps_verdicts *ps_verdicts_create(const struct ps_layout *layout)
{
    struct ps_verdicts *verdicts = ps_alloc(1, sizeof *verdicts);
    verdicts->layout = layout;
    verdicts->leaf_slots = ps_first_cache_line(verdicts->leaf_room);
    verdicts->outside = ps_outside_create(layout);
    verdicts->leaves = ps_map_create(sizeof(struct leaf));
    verdicts->words = ps_map_create(sizeof(struct ps_return *));
    return verdicts;
}

void ps_verdicts_destroy(struct ps_verdicts *verdicts)
{
    if (!verdicts)
        return;
    ps_outside_destroy(verdicts->outside);
    ps_map_destroy(verdicts->leaves);
    ps_map_destroy(verdicts->words);
    free(verdicts);
}

static void forget_all(struct ps_verdicts *verdicts)
{
    verdicts->age++;
    verdicts->layout_version = verdicts->layout->version;
    ps_outside_clear(verdicts->outside);
    ps_map_clear(verdicts->leaves);
    ps_map_clear(verdicts->words);
    memset(verdicts->slots, 0, sizeof verdicts->slots);
}

static size_t slot_of(uint64_t address)
{
    return (size_t)(address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SLOT_BITS));
}

static void describe_leaf(struct ps_verdicts *verdicts, const struct ps_sample *sample, struct leaf *leaf,
                          struct ps_error *error)
{
    struct ps_return *place = &leaf->place;
    const struct ps_program *program = ps_layout_locate(verdicts->layout, sample->ip, &place->va);
    place->routine = program ? ps_program_routine_at(program, place->va) : NULL;
    if (!place->routine)
        leaf->outside = ps_outside_leaf(verdicts->outside, sample, error);
    else if (program->graph)
        *place = ps_chain_place(place->routine, place->va);
    const uint64_t essence[] = {(uintptr_t)place->routine, (uintptr_t)leaf->outside.label.bytes,
                                place->frame.size,         place->frame.slack,
                                place->frame.loose,        place->frame.is_known};
    const uint64_t flags =
        (place->routine ? 0 : PS_FLAG_OUTSIDE) | (leaf->outside.is_wait ? PS_FLAG_WAITING : 0);
    leaf->slot = (struct leaf_slot){sample->ip,
                                    sample->module_offset,
                                    ps_outside_keep(verdicts->outside, sample->module),
                                    {place->va, flags, ps_hash(PS_KEY(essence))},
                                    (uint64_t)verdicts->age + 1};
}

static bool is_of(const struct ps_verdicts *verdicts, const struct leaf_slot *slot,
                  const struct ps_sample *sample)
{
    return slot->ip == sample->ip && slot->age == (uint64_t)verdicts->age + 1 &&
           slot->module_offset == sample->module_offset && ps_text_equal(slot->module, sample->module);
}

static const struct leaf *judge_leaf(struct ps_verdicts *verdicts, const struct ps_sample *sample,
                                     struct ps_error *error)
{
    struct leaf *leaf = ps_map_get(verdicts->leaves, PS_KEY(sample->ip));
    if (leaf && is_of(verdicts, &leaf->slot, sample))
        return leaf;
    if (!ps_layout_check(verdicts->layout, sample, error))
        return NULL;
    if (ps_outside_is_full(verdicts->outside) || ps_map_bytes(verdicts->leaves) > LEAVES_FULL_BYTES)
        forget_all(verdicts);
    leaf = ps_map_at(verdicts->leaves, PS_KEY(sample->ip));
    *leaf = (struct leaf){0};
    describe_leaf(verdicts, sample, leaf, error);
    return leaf;
}

void ps_verdicts_expect(const struct ps_verdicts *verdicts, uint64_t ip)
{
    __builtin_prefetch(&verdicts->leaf_slots[slot_of(ip)]);
}

const struct ps_leaf *ps_verdicts_leaf(struct ps_verdicts *verdicts, const struct ps_sample *sample,
                                       struct ps_error *error)
{
    if (verdicts->layout_version != verdicts->layout->version ||
        ps_map_count(verdicts->words) > MAX_RETURNS - PS_MAX_WORDS)
        forget_all(verdicts);
    struct leaf_slot *slot = &verdicts->leaf_slots[slot_of(sample->ip)];
    if (!is_of(verdicts, slot, sample)) {
        const struct leaf *leaf = judge_leaf(verdicts, sample, error);
        if (!leaf)
            return NULL;
        *slot = leaf->slot;
    }
    return &slot->verdict;
}

static bool judge_word(struct ps_verdicts *verdicts, uint64_t word, struct word_slot *slot,
                       struct ps_error *error)
{
    const uint32_t count = ps_map_count(verdicts->words);
    struct ps_return **verdict = ps_map_at(verdicts->words, PS_KEY(word));
    uint64_t va = 0;
    struct ps_program *program =
        ps_map_count(verdicts->words) > count ? ps_layout_locate(verdicts->layout, word, &va) : NULL;
    if (program &&
        (program->graph ? ps_chain_judge(verdicts->layout, program, va, &verdicts->returns[count])
                        : ps_classic_judge(verdicts->layout, program, va, &verdicts->returns[count])))
        *verdict = &verdicts->returns[count];
    *slot = (struct word_slot){word, *verdict};
    return !program || ps_image_check(program->image, error);
}

bool ps_verdicts_walk(struct ps_verdicts *verdicts, const struct ps_sample *sample, struct ps_walk *walk,
                      struct ps_error *error)
{
    const struct leaf *leaf = ps_map_get(verdicts->leaves, PS_KEY(sample->ip));
    walk->stamp++;
    walk->places[0] = &leaf->place;
    walk->offsets[0] = 0;
    walk->sample = sample;
    walk->outside = &leaf->outside;
    walk->is_cut_short = sample->flags & PS_FLAG_SCAN_LIMIT;
    uint32_t count = 1;
    for (size_t i = 0; i < sample->word_count; i++) {
        const uint64_t word = sample->words[i];
        struct word_slot *slot = &verdicts->slots[slot_of(word)];
        if (slot->word != word && !judge_word(verdicts, word, slot, error))
            return false;
        // Storing every verdict, and keeping some, spares a branch that cannot be predicted.
        walk->places[count] = slot->verdict;
        walk->offsets[count] = sample->offsets ? sample->offsets[i] : PS_NO_OFFSET;
        count += slot->verdict != NULL;
    }
    walk->place_count = count;
    return true;
}

uint32_t ps_verdicts_age(const struct ps_verdicts *verdicts)
{
    return verdicts->age;
}
