// Caching the verdict on each code address.
#include "verdicts.h"

#include "chain.h"
#include "classic.h"
#include "profstream/alloc.h"

enum { WORD_SLOT_BITS = 14, MAX_RETURNS = 2 * PS_MAX_WORDS, LEAVES_FULL_BYTES = 8 << 20 };

// The way into `words` without a call, for the loop that sees every word. A collision costs one look-up.
// Zeroed, it rightly says that the word 0 is no return address.
struct word_slot {
    uint64_t word;
    const struct ps_return *verdict; // NULL if it is none
};

struct leaf {
    uint64_t module_offset;
    struct ps_text module; // as the sample had it
    struct ps_leaf verdict;
};

struct ps_verdicts {
    const struct ps_layout *layout;
    uint64_t layout_version;
    uint32_t age;
    struct ps_outside *outside;
    struct ps_map *leaves; // by IP
    struct ps_map *words;  // each value points into `returns`, or is NULL
    struct word_slot slots[1 << WORD_SLOT_BITS];
    struct ps_return returns[MAX_RETURNS]; // by the id of their word, so that they never move
};

struct ps_verdicts *ps_verdicts_create(const struct ps_layout *layout)
{
    struct ps_verdicts *verdicts = ps_alloc(1, sizeof *verdicts);
    verdicts->layout = layout;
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

static const struct ps_leaf *judge_leaf(struct ps_verdicts *verdicts, const struct ps_sample *sample,
                                        struct ps_error *error)
{
    if (!ps_layout_check(verdicts->layout, sample, error))
        return NULL;
    if (ps_outside_is_full(verdicts->outside) || ps_map_bytes(verdicts->leaves) > LEAVES_FULL_BYTES)
        forget_all(verdicts);
    struct leaf *leaf = ps_map_at(verdicts->leaves, PS_KEY(sample->ip));
    *leaf =
        (struct leaf){sample->module_offset, .module = ps_outside_keep(verdicts->outside, sample->module)};
    struct ps_return *place = &leaf->verdict.place;
    const struct ps_program *program = ps_layout_locate(verdicts->layout, sample->ip, &place->va);
    place->routine = program ? ps_program_routine_at(program, place->va) : NULL;
    if (!place->routine)
        leaf->verdict.outside = ps_outside_leaf(verdicts->outside, sample, error);
    else if (program->graph)
        *place = ps_chain_place(place->routine, place->va);
    const uint64_t essence[] = {(uintptr_t)place->routine, (uintptr_t)leaf->verdict.outside.label.bytes,
                                place->frame.size,         place->frame.slack,
                                place->frame.loose,        place->frame.is_known};
    leaf->verdict.hash = ps_hash(PS_KEY(essence));
    return &leaf->verdict;
}

const struct ps_leaf *ps_verdicts_leaf(struct ps_verdicts *verdicts, const struct ps_sample *sample,
                                       struct ps_error *error)
{
    if (verdicts->layout_version != verdicts->layout->version ||
        ps_map_count(verdicts->words) > MAX_RETURNS - PS_MAX_WORDS)
        forget_all(verdicts);
    const struct leaf *leaf = ps_map_get(verdicts->leaves, PS_KEY(sample->ip));
    const bool is_known =
        leaf && leaf->module_offset == sample->module_offset && ps_text_equal(leaf->module, sample->module);
    return is_known ? &leaf->verdict : judge_leaf(verdicts, sample, error);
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

bool ps_verdicts_walk(struct ps_verdicts *verdicts, const struct ps_sample *sample,
                      const struct ps_leaf *leaf, struct ps_walk *walk, struct ps_error *error)
{
    walk->stamp++;
    walk->places[0] = &leaf->place;
    walk->offsets[0] = 0;
    walk->foreign_leaf = &leaf->outside.foreign;
    walk->is_cut_short = sample->flags & PS_FLAG_SCAN_LIMIT;
    uint32_t count = 1;
    for (size_t i = 0; i < sample->word_count; i++) {
        const uint64_t word = sample->words[i];
        struct word_slot *slot =
            &verdicts->slots[word * UINT64_C(0x9e3779b97f4a7c15) >> (64 - WORD_SLOT_BITS)];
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
