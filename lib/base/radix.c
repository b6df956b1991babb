// A radix sort over keys of any length.
//
// All items are sorted by the first part of their key. Each run of items that tie is then sorted by the next
// part, and so on. With the keys (2, 9), (1, 5) and (2, 3), the first round gives (1, 5), (2, 9), (2, 3), and
// the second looks only at the last two. So a part is read once at most, where a comparison sort would fetch
// it from memory again for every comparison. A round is a counting sort on each byte in which its parts
// differ, the least significant first. With qsort in its place, ps-fold takes 30% longer on 300,000 stacks.
#include "profstream/base/radix.h"

#include "profstream/base/alloc.h"

enum { FEW = 48, BYTE_VALUES = 256 };

struct entry {
    uint64_t part;
    uint32_t item;
    bool has_more;
};

// Entries whose keys are equal before the part at `index`.
struct run {
    size_t first, count, index;
};

static void sort_few(struct entry *entries, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        const struct entry entry = entries[i];
        size_t at = i;
        for (; at > 0 && entries[at - 1].part > entry.part; at--)
            entries[at] = entries[at - 1];
        entries[at] = entry;
    }
}

static void sort_by_byte(const struct entry *from, struct entry *to, size_t count, unsigned shift)
{
    uint32_t places[BYTE_VALUES] = {0};
    for (size_t i = 0; i < count; i++)
        places[(uint8_t)(from[i].part >> shift)]++;
    for (uint32_t value = 0, sum = 0; value < BYTE_VALUES; value++) {
        sum += places[value];
        places[value] = sum - places[value];
    }
    for (size_t i = 0; i < count; i++)
        to[places[(uint8_t)(from[i].part >> shift)]++] = from[i];
}

static void sort_many(struct entry *entries, struct entry *spare, size_t count)
{
    uint64_t differences = 0;
    bool is_sorted = true;
    for (size_t i = 1; i < count; i++) {
        differences |= entries[i - 1].part ^ entries[i].part;
        is_sorted &= entries[i - 1].part <= entries[i].part;
    }
    if (is_sorted)
        return;
    struct entry *from = entries, *to = spare;
    for (unsigned shift = 0; shift < 64; shift += 8) {
        if ((uint8_t)(differences >> shift) == 0)
            continue;
        sort_by_byte(from, to, count, shift);
        struct entry *const sorted = to;
        to = from;
        from = sorted;
    }
    if (from != entries)
        memcpy(entries, from, count * sizeof *entries);
}

// Keys can be very long, so the runs wait in a list rather than in recursive calls.
static void sort_entries(struct entry *entries, const char *items, size_t count, size_t item_size,
                         ps_key_reader *read_key)
{
    struct entry *spare = ps_resize(NULL, count, sizeof *spare);
    size_t run_count = 1, run_capacity = 0;
    struct run *runs = ps_grow(NULL, &run_capacity, 1, sizeof *runs);
    runs[0] = (struct run){.count = count};
    while (run_count > 0) {
        const struct run run = runs[--run_count];
        struct entry *const own = entries + run.first;
        for (size_t i = 0; i < run.count; i++)
            own[i].has_more = read_key(items + own[i].item * item_size, run.index, &own[i].part);
        if (run.count <= FEW)
            sort_few(own, run.count);
        else
            sort_many(own, spare, run.count);
        for (size_t first = 0, end = 0; first < run.count; first = end) {
            while (end < run.count && own[end].part == own[first].part)
                end++;
            if (end - first == 1 || !own[first].has_more)
                continue;
            runs = ps_grow(runs, &run_capacity, run_count + 1, sizeof *runs);
            runs[run_count++] = (struct run){run.first + first, end - first, run.index + 1};
        }
    }
    free(runs);
    free(spare);
}

void ps_radix_sort(void *items, size_t count, size_t item_size, ps_key_reader *read_key)
{
    if (count < 2)
        return;
    if (count > UINT32_MAX)
        ps_must_exist(NULL);
    struct entry *entries = ps_resize(NULL, count, sizeof *entries);
    for (uint32_t i = 0; i < count; i++)
        entries[i] = (struct entry){.item = i};
    sort_entries(entries, items, count, item_size, read_key);
    char *sorted = ps_resize(NULL, count, item_size);
    for (size_t i = 0; i < count; i++)
        memcpy(sorted + i * item_size, (const char *)items + entries[i].item * item_size, item_size);
    memcpy(items, sorted, count * item_size);
    free(sorted);
    free(entries);
}

// A part is seven bytes, padded with zeros, and then how many there were, or 8 if the text goes on.
bool ps_text_key(struct ps_text text, size_t index, uint64_t *part)
{
    enum { BYTES = 7 };
    const size_t start = index * BYTES, left = text.length - start;
    uint64_t value = PS_MIN(left, BYTES + 1);
    for (size_t i = 0; i < PS_MIN(left, BYTES); i++)
        value |= (uint64_t)(uint8_t)text.bytes[start + i] << 8 * (BYTES - i);
    *part = value;
    return left > BYTES;
}
