// Picking the words that point into code out of a copy of a stack.
#include "words.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"
#include "profstream/base/rank.h"

void ps_word_filter_free(struct ps_word_filter *filter)
{
    free(filter->ranges);
    free(filter->words);
    free(filter->offsets);
}

static int by_start(const void *a, const void *b)
{
    return PS_COMPARE(((const struct ps_code_range *)a)->start, ((const struct ps_code_range *)b)->start);
}

void ps_word_filter_set(struct ps_word_filter *filter, const struct ps_code_range *ranges, size_t count)
{
    struct ps_code_range *own = filter->ranges = ps_resize(filter->ranges, count + 1, sizeof *own);
    for (size_t i = 0; i < count; i++)
        own[i] = ranges[i];
    ps_sort(own, count, sizeof *own, by_start);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept > 0 && own[i].start <= own[kept - 1].end)
            own[kept - 1].end = PS_MAX(own[kept - 1].end, own[i].end);
        else if (own[i].start < own[i].end)
            own[kept++] = own[i];
    }
    filter->range_count = kept;
}

static bool is_code(const struct ps_word_filter *filter, uint64_t word)
{
    const size_t count = filter->range_count;
    if (count == 0 || word < filter->ranges[0].start || word >= filter->ranges[count - 1].end)
        return false;
    return filter->ranges[PS_RANK(filter->ranges, count, end, word)].start <= word;
}

void ps_word_filter_scan(struct ps_word_filter *filter, struct ps_text stack, uint32_t bits,
                         struct ps_sample *sample)
{
    if (!filter->words) {
        filter->words = ps_alloc(PS_MAX_WORDS, sizeof *filter->words);
        filter->offsets = ps_alloc(PS_MAX_WORDS, sizeof *filter->offsets);
    }
    const size_t width = bits / 8;
    size_t count = 0;
    for (size_t at = 0; at + width <= stack.length; at += width) {
        // The recorder runs beside its target, so their byte order is the same.
        uint64_t word = 0;
        if (width == sizeof word)
            memcpy(&word, stack.bytes + at, sizeof word);
        else
            memcpy(&word, stack.bytes + at, sizeof(uint32_t));
        if (!is_code(filter, word))
            continue;
        if (count == PS_MAX_WORDS) {
            sample->flags |= PS_FLAG_SCAN_LIMIT;
            break;
        }
        filter->words[count] = word;
        filter->offsets[count++] = (uint32_t)at;
    }
    sample->words = filter->words;
    sample->offsets = filter->offsets;
    sample->word_count = count;
}
