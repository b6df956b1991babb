// Weighing links.
#include "links.h"

#include "profstream/base/alloc.h"
#include "profstream/base/rank.h"
#include "weights.h"

// Past this much doubt about a frame's size, a word within it is not much of a match.
enum { MOST_SLACK_WORDS = 4 };

int32_t ps_link_to_outside(const struct ps_walk *walk, uint32_t place)
{
    const struct ps_return *site = walk->places[place];
    const struct ps_reach *reach = site->call.reach;
    int32_t best = PS_NO_LINK;
    if (reach->has_slot)
        best = PS_WEIGHT_SLOT;
    else if (reach->has_pointer)
        best = PS_WEIGHT_POINTER_OUTSIDE + (site->call.is_direct ? PS_WEIGHT_AFTER_JUMP : 0);
    for (uint32_t i = 0; i < reach->import_count; i++) {
        const struct ps_foreign *import = &site->routine->program->imports[reach->imports[i]];
        const int32_t weight = ps_foreign_weight(import, &walk->outside->foreign);
        best = PS_MAX(best, weight);
    }
    const int32_t passed = (int32_t)walk->steps[place - 1].distinct_words * PS_WEIGHT_WORD_OUTSIDE;
    if (place + 1 < walk->place_count && walk->places[place + 1] == site)
        best += PS_WEIGHT_WITH_COPY;
    return best + PS_MAX(passed, PS_WEIGHT_MOST_WORDS_OUTSIDE);
}

// Stale words in a row are mostly the remains of one chain, and then lie as far apart as its frames were
// large. The tests here use `&` and `|`, since no branch on them could be predicted.
void ps_link_count_words(struct ps_walk *walk)
{
    struct ps_step sums = walk->steps[0] = (struct ps_step){0};
    for (uint32_t place = 1; place + 1 < walk->place_count; place++) {
        const struct ps_return *word = walk->places[place], *next = walk->places[place + 1];
        const uint32_t is_named = next->first_callee == word->routine;
        const uint32_t is_called = is_named | ((uint32_t)next->has_pointer & word->is_taken);
        // A function that aligns its stack pushes a copy of its return address.
        const uint32_t is_distinct = ((uint32_t)(word != next) | is_named) & !word->may_be_pointer;
        const uint32_t counts = is_called & is_distinct;
        sums.distinct_words += is_distinct;
        sums.called_words += counts;
        sums.called_bytes += (uint64_t)counts * (word->frame.size - word->frame.slack + word->word_bytes);
        walk->steps[place] = sums;
    }
}

// Returns the furthest offset at which the return address of the place's function can lie.
static uint64_t frame_end(const struct ps_walk *walk, uint32_t place)
{
    return (place ? (uint64_t)walk->offsets[place] + walk->places[place]->word_bytes : 0) +
           walk->places[place]->frame.size;
}

static size_t count_offsets(const uint32_t *offsets, size_t count, uint64_t least, uint64_t most)
{
    const size_t size = sizeof *offsets;
    return ps_rank(offsets, size, size, count, most) -
           (least ? ps_rank(offsets, size, size, count, least - 1) : 0);
}

// A recorder keeps the words of every module, so it shows when a function's return address is in another.
static bool returns_outside(const struct ps_walk *walk, uint32_t place)
{
    const struct ps_stack_frame *frame = &walk->places[place]->frame;
    if (!walk->sample->offsets || !frame->is_known || walk->offsets[place] == PS_NO_OFFSET)
        return false;
    const uint64_t most = frame_end(walk, place), least = most - frame->slack;
    return count_offsets(walk->sample->offsets, walk->sample->word_count, least, most) > 0 &&
           count_offsets(walk->offsets + 1, walk->place_count - 1, least, most) == 0;
}

static int32_t fit_by_offsets(const struct ps_walk *walk, uint32_t inner, uint32_t outer)
{
    const struct ps_return *place = walk->places[inner];
    const uint64_t short_by = frame_end(walk, inner) - walk->offsets[outer];
    if (short_by > place->frame.slack)
        return PS_WEIGHT_OUT_OF_PLACE;
    return place->frame.slack <= MOST_SLACK_WORDS * place->word_bytes ? PS_WEIGHT_IN_PLACE : 0;
}

// Returns what is added to a link for how well the words between two places fit the inner one's frame.
static int32_t fit(const struct ps_walk *walk, uint32_t inner, uint32_t outer)
{
    const struct ps_return *place = walk->places[inner];
    if (!place->frame.is_known)
        return 0;
    if (walk->offsets[outer] != PS_NO_OFFSET && walk->offsets[inner] != PS_NO_OFFSET)
        return fit_by_offsets(walk, inner, outer);
    // A caller without any frame is hand-written, and may do what it likes with the stack.
    if (outer == inner + 1 || (inner > 0 && place->frame.size == 0) || place->frame.loose == UINT16_MAX)
        return 0;
    const struct ps_step *first = &walk->steps[inner], *last = &walk->steps[outer - 1];
    const bool is_overfull =
        (last->distinct_words - first->distinct_words) * place->word_bytes > place->frame.loose;
    const bool calls_fit = last->called_bytes - first->called_bytes <= place->frame.loose;
    return (is_overfull ? PS_WEIGHT_OVERFULL : 0) +
           (int32_t)(last->called_words - first->called_words) *
               (calls_fit ? PS_WEIGHT_PASSED_CALL : PS_WEIGHT_UNFIT_CALL);
}

static int32_t pointer_weight(const struct ps_return *site, const struct ps_return *inner)
{
    const struct ps_reach *reach = site->call.reach;
    const struct ps_routine *routine = inner->routine;
    int32_t weight = PS_WEIGHT_POINTER;
    if (reach->entries && routine->entries)
        weight = reach->entries & routine->entries ? PS_WEIGHT_SAME_ENTRY : PS_WEIGHT_OTHER_ENTRY;
    if (site->call.is_direct && !site->enters_program)
        weight += PS_WEIGHT_AFTER_JUMP;
    if (!ps_removals_agree(site->frame.expects, inner->frame.removes))
        weight += PS_WEIGHT_OTHER_CONVENTION;
    return weight;
}

// A library's frames lie within a callback's link, so the words that it passes over say nothing.
static int32_t callback_weight(const struct ps_walk *walk, uint32_t inner, const struct ps_return *site)
{
    if (site->calls_back)
        return PS_WEIGHT_KNOWN_CALLBACK;
    if (returns_outside(walk, inner))
        return PS_WEIGHT_SEEN_CALLBACK;
    return site->call.reach->import_count || site->call.reach->has_slot ? PS_WEIGHT_CALLBACK
                                                                        : PS_WEIGHT_POINTER_CALLBACK;
}

int32_t ps_link_by_pointer(const struct ps_walk *walk, uint32_t inner, uint32_t outer)
{
    const struct ps_return *site = walk->places[outer], *place = walk->places[inner];
    int32_t weight = callback_weight(walk, inner, site);
    if (site->call.reach->has_pointer || site->enters_program) {
        const int32_t straight = pointer_weight(site, place) + fit(walk, inner, outer);
        weight = PS_MAX(weight, straight);
    }
    return weight + (place->routine->is_pointed_to ? 0 : PS_WEIGHT_JUMPED_TO);
}

int32_t ps_link_proven(const struct ps_walk *walk, uint32_t inner, uint32_t outer, int32_t weight)
{
    const int32_t added = fit(walk, inner, outer);
    return added >= 0 ? weight + added : weight * weight / (weight - added);
}
