// Weighing links.
#include "links.h"

#include "profstream/base/alloc.h"
#include "weights.h"

int32_t ps_link_to_outside(const struct ps_walk *walk, uint32_t outer)
{
    const struct ps_candidate *site = walk->candidates[outer];
    const struct ps_reach *reach = site->call.reach;
    int32_t best = PS_NO_LINK;
    if (reach->has_slot)
        best = PS_WEIGHT_SLOT;
    else if (reach->has_pointer)
        best = PS_WEIGHT_POINTER_OUTSIDE + (site->call.is_direct ? PS_WEIGHT_AFTER_JUMP : 0);
    for (uint32_t i = 0; i < reach->import_count; i++) {
        const struct ps_foreign *import = &site->function->module->imports[reach->imports[i]];
        const int32_t weight = ps_foreign_weight(import, &walk->candidates[0]->foreign);
        best = PS_MAX(best, weight);
    }
    const int32_t passed = (int32_t)walk->states[outer - 1].distinct_words * PS_WEIGHT_WORD_OUTSIDE;
    if (outer + 1 < walk->candidate_count && walk->candidates[outer + 1] == site)
        best += PS_WEIGHT_WITH_COPY;
    return best + PS_MAX(passed, PS_WEIGHT_MOST_WORDS_OUTSIDE);
}

// Stale words in a row are mostly the remains of one chain, and then lie as far apart as its frames were
// large. The tests here use `&` and `|`, since no branch on them could be predicted.
void ps_link_count_words(struct ps_walk *walk)
{
    struct ps_search_state sums = walk->states[0] = (struct ps_search_state){0};
    for (uint32_t i = 1; i + 1 < walk->candidate_count; i++) {
        const struct ps_candidate *word = walk->candidates[i], *next = walk->candidates[i + 1];
        const uint32_t is_named = next->first_callee == word->function;
        const uint32_t is_called = is_named | ((uint32_t)next->has_pointer & word->is_taken);
        // A function that aligns its stack pushes a copy of its return address.
        const uint32_t is_distinct = ((uint32_t)(word != next) | is_named) & !word->may_be_pointer;
        const uint32_t counts = is_called & is_distinct;
        sums.distinct_words += is_distinct;
        sums.called_words += counts;
        sums.called_bytes += (uint64_t)counts * (word->size.least + word->word_bytes);
        walk->states[i] = sums;
    }
}

// Returns what is added to a link for how well the words between two candidates fit the inner one's frame.
static int32_t fit(const struct ps_walk *walk, uint32_t inner, uint32_t outer)
{
    const struct ps_candidate *frame = walk->candidates[inner];
    if (!frame->size.is_known)
        return 0;
    // A caller without any frame is hand-written, and may do what it likes with the stack.
    if (outer == inner + 1 || (inner > 0 && frame->size.most == 0) || frame->size.loose == UINT16_MAX)
        return 0;
    const struct ps_search_state *first = &walk->states[inner], *last = &walk->states[outer - 1];
    const bool is_overfull =
        (last->distinct_words - first->distinct_words) * frame->word_bytes > frame->size.loose;
    const bool calls_fit = last->called_bytes - first->called_bytes <= frame->size.loose;
    return (is_overfull ? PS_WEIGHT_OVERFULL : 0) +
           (int32_t)(last->called_words - first->called_words) *
               (calls_fit ? PS_WEIGHT_PASSED_CALL : PS_WEIGHT_UNFIT_CALL);
}

static int32_t pointer_weight(const struct ps_candidate *site, const struct ps_candidate *inner)
{
    const struct ps_reach *reach = site->call.reach;
    const struct ps_function *function = inner->function->function;
    int32_t weight = PS_WEIGHT_POINTER;
    if (reach->entries && function->entries)
        weight = reach->entries & function->entries ? PS_WEIGHT_SAME_ENTRY : PS_WEIGHT_OTHER_ENTRY;
    if (site->call.is_direct && !site->enters_program)
        weight += PS_WEIGHT_AFTER_JUMP;
    if (!ps_removals_agree(site->expects, inner->removes))
        weight += PS_WEIGHT_OTHER_CONVENTION;
    return weight;
}

// A library's frames lie within a callback's link, so the words that it passes over say nothing.
static int32_t callback_weight(const struct ps_candidate *site)
{
    if (site->calls_back)
        return PS_WEIGHT_KNOWN_CALLBACK;
    return site->call.reach->import_count || site->call.reach->has_slot ? PS_WEIGHT_CALLBACK
                                                                        : PS_WEIGHT_POINTER_CALLBACK;
}

int32_t ps_link_by_pointer(const struct ps_walk *walk, uint32_t inner, uint32_t outer)
{
    const struct ps_candidate *site = walk->candidates[outer], *frame = walk->candidates[inner];
    int32_t weight = callback_weight(site);
    if (site->call.reach->has_pointer || site->enters_program) {
        const int32_t straight = pointer_weight(site, frame) + fit(walk, inner, outer);
        weight = PS_MAX(weight, straight);
    }
    return weight + (frame->function->function->is_pointed_to ? 0 : PS_WEIGHT_JUMPED_TO);
}

int32_t ps_link_proven(const struct ps_walk *walk, uint32_t inner, uint32_t outer, int32_t weight)
{
    const int32_t added = fit(walk, inner, outer);
    return added >= 0 ? weight + added : weight * weight / (weight - added);
}
