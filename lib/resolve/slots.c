// Reading the kinds of words that profstream(5) describes.
#include "slots.h"

// A place must lie at or above the slot that tells of it, or a walk could go round in circles.
static uint32_t place_from(uint64_t value, uint64_t least)
{
    return value >= least && value < PS_NOWHERE ? (uint32_t)value : PS_NOWHERE;
}

static void add_register(struct ps_stack_slots *slots, enum ps_word_kind kind, uint32_t offset,
                         uint64_t value)
{
    struct ps_code_slot *last = slots->code_count ? &slots->code[slots->code_count - 1] : NULL;
    if (offset == 0 && kind == PS_WORD_FRAME_POINTER)
        slots->fp = place_from(value, 0);
    else if (offset == 0)
        slots->has_all_code = true; // the marker `0@3`
    else if (last && last->offset == offset && kind == PS_WORD_FRAME_POINTER)
        last->saved_fp = place_from(value, offset);
    else if (last && last->offset == offset)
        last->saved_sp = place_from(value, offset + UINT64_C(1));
}

bool ps_slots_fill(struct ps_stack_slots *slots, const struct ps_sample *sample)
{
    if (!sample->offsets)
        return false;
    slots->code_count = slots->link_count = 0;
    slots->fp = PS_NOWHERE;
    slots->has_all_code = false;
    for (size_t i = 0; i < sample->word_count; i++) {
        const uint32_t marked = sample->offsets[i], offset = marked & ~(uint32_t)PS_WORD_KIND_MASK;
        if (marked > INT32_MAX || (i > 0 && marked <= sample->offsets[i - 1]))
            return false;
        const enum ps_word_kind kind = (enum ps_word_kind)(marked & PS_WORD_KIND_MASK);
        const uint64_t value = sample->words[i];
        if (kind == PS_WORD_CODE)
            slots->code[slots->code_count++] =
                (struct ps_code_slot){value, offset, PS_NOWHERE, PS_NOWHERE, NULL};
        else if (kind == PS_WORD_LINK)
            slots->links[slots->link_count++] = (struct ps_link_slot){offset, place_from(value, offset)};
        else
            add_register(slots, kind, offset, value);
    }
    return true;
}

size_t ps_code_words(const struct ps_sample *sample, uint64_t *words)
{
    if (!sample->offsets)
        return sample->word_count;
    size_t count = 0;
    for (size_t i = 0; i < sample->word_count; i++)
        if (sample->offsets[i] == PS_NO_OFFSET || (sample->offsets[i] & PS_WORD_KIND_MASK) == PS_WORD_CODE)
            words[count++] = sample->words[i];
    return count;
}
