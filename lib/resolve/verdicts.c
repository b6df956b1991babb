// Caching the verdict on each code address. The caches are direct-mapped: a collision costs only the work
// again.
#include "verdicts.h"

#include "chain.h"
#include "classic.h"
#include "profstream/alloc.h"

enum { WORD_SLOT_BITS = 14, LEAF_SLOT_BITS = 14, POOL_SIZE = 2 * PS_MAX_WORDS };

// Zeroed, it rightly says that the word 0 is no return address.
struct word_slot {
    uint64_t word;
    const struct ps_return *verdict; // NULL if it is none
};

struct leaf_slot {
    uint64_t ip, module_offset;
    uint32_t age;          // the slot is in use if this is the cache's
    struct ps_text module; // as the sample had it
    struct ps_leaf verdict;
};

struct ps_verdicts {
    const struct ps_layout *layout;
    uint64_t layout_version;
    uint32_t age;
    struct ps_outside *outside;
    struct word_slot words[1 << WORD_SLOT_BITS];
    struct ps_return pool[POOL_SIZE]; // verdicts stay here, unmoved, until all are forgotten
    size_t pool_count;
    struct leaf_slot leaves[1 << LEAF_SLOT_BITS];
};

struct ps_verdicts *ps_verdicts_create(const struct ps_layout *layout)
{
    struct ps_verdicts *verdicts = ps_alloc(1, sizeof *verdicts);
    verdicts->layout = layout;
    verdicts->age = 1;
    verdicts->outside = ps_outside_create(layout);
    return verdicts;
}

void ps_verdicts_destroy(struct ps_verdicts *verdicts)
{
    if (!verdicts)
        return;
    ps_outside_destroy(verdicts->outside);
    free(verdicts);
}

static size_t slot_of(uint64_t address, int bits)
{
    return (size_t)(address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits));
}

static void forget_all(struct ps_verdicts *verdicts)
{
    verdicts->age++;
    verdicts->pool_count = 0;
    memset(verdicts->words, 0, sizeof verdicts->words);
    verdicts->layout_version = verdicts->layout->version;
    ps_outside_clear(verdicts->outside);
}

static bool judge_leaf(struct ps_verdicts *verdicts, const struct ps_sample *sample, struct leaf_slot *slot,
                       struct ps_error *error)
{
    if (!ps_layout_check(verdicts->layout, sample, error))
        return false;
    if (ps_outside_is_full(verdicts->outside))
        forget_all(verdicts);
    *slot = (struct leaf_slot){sample->ip, sample->module_offset, verdicts->age,
                               .module = ps_outside_keep(verdicts->outside, sample->module)};
    const struct ps_program *program =
        ps_layout_locate(verdicts->layout, sample->ip, &slot->verdict.place.va);
    slot->verdict.place.routine = program ? ps_program_routine_at(program, slot->verdict.place.va) : NULL;
    if (slot->verdict.place.routine && program->frames)
        slot->verdict.place = ps_chain_place(slot->verdict.place.routine, slot->verdict.place.va);
    if (!slot->verdict.place.routine)
        slot->verdict.outside = ps_outside_leaf(verdicts->outside, sample, error);
    return true;
}

static bool judge_word(struct ps_verdicts *verdicts, uint64_t word, struct word_slot *slot,
                       struct ps_error *error)
{
    uint64_t va = 0;
    struct ps_program *program = ps_layout_locate(verdicts->layout, word, &va);
    struct ps_return *verdict = &verdicts->pool[verdicts->pool_count];
    const bool is_return =
        program && (program->graph ? ps_chain_judge(verdicts->layout, program, va, verdict)
                                   : ps_classic_judge(verdicts->layout, program, va, verdict));
    *slot = (struct word_slot){word, is_return ? verdict : NULL};
    verdicts->pool_count += is_return;
    return !program || ps_image_check(program->image, error);
}

const struct ps_leaf *ps_verdicts_leaf(struct ps_verdicts *verdicts, const struct ps_sample *sample,
                                       struct ps_error *error)
{
    if (verdicts->layout_version != verdicts->layout->version ||
        verdicts->pool_count + sample->word_count >= POOL_SIZE)
        forget_all(verdicts);
    struct leaf_slot *leaf = &verdicts->leaves[slot_of(sample->ip, LEAF_SLOT_BITS)];
    const bool is_known = leaf->age == verdicts->age && leaf->ip == sample->ip &&
                          leaf->module_offset == sample->module_offset &&
                          ps_text_equal(leaf->module, sample->module);
    return is_known || judge_leaf(verdicts, sample, leaf, error) ? &leaf->verdict : NULL;
}

bool ps_verdicts_walk(struct ps_verdicts *verdicts, const struct ps_sample *sample,
                      const struct ps_leaf *leaf, struct ps_walk *walk, struct ps_error *error)
{
    walk->stamp++;
    walk->places[0] = &leaf->place;
    walk->foreign_leaf = &leaf->outside.foreign;
    walk->is_cut_short = sample->flags & PS_FLAG_SCAN_LIMIT;
    uint32_t count = 1;
    walk->offsets[0] = 0;
    for (size_t i = 0; i < sample->word_count; i++) {
        const uint64_t word = sample->words[i];
        struct word_slot *slot = &verdicts->words[slot_of(word, WORD_SLOT_BITS)];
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
