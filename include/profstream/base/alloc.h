// The single allocator. It never returns NULL: when memory runs out it ends the process with a message.
#ifndef PROFSTREAM_BASE_ALLOC_H
#define PROFSTREAM_BASE_ALLOC_H

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// Returns `count` zeroed items. Release this module's memory with free().
void *ps_alloc(size_t count, size_t item_size);

// The same, for a hash table's slots. Its look-ups land anywhere, so a large one is faster in huge pages.
void *ps_alloc_slots(size_t count, size_t item_size);

// Returns `items` with room for `count` of them. New ones are not zeroed.
void *ps_resize(void *items, size_t count, size_t item_size);

// Returns `items` with room for at least `needed`, and updates `*capacity`. Growth is geometric.
void *ps_grow(void *items, size_t *capacity, size_t needed, size_t item_size);

// Returns `items` with at least `needed` of them, and updates `*count` and `*capacity`. New items are zeroed.
static inline void *ps_extend(void *items, size_t *count, size_t *capacity, size_t needed, size_t item_size)
{
    if (needed <= *count)
        return items;
    char *bytes = ps_grow(items, capacity, needed, item_size);
    memset(bytes + *count * item_size, 0, (needed - *count) * item_size);
    *count = needed;
    return bytes;
}

// Returns the string that printf would print.
char *ps_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Returns `memory`, which an outside library allocated, or ends the process if it is NULL.
void *ps_must_exist(void *memory);

// qsort that also takes an empty, unallocated array.
void ps_sort(void *items, size_t count, size_t item_size, int (*compare)(const void *, const void *));

enum { PS_CACHE_LINE_BYTES = 64 };

// Returns where the first whole line of the processor's cache starts in `room`.
static inline void *ps_first_cache_line(char *room)
{
    return room + -(uintptr_t)room % PS_CACHE_LINE_BYTES;
}

#define PS_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PS_MIN(a, b) ((a) < (b) ? (a) : (b))
#define PS_MAX(a, b) ((a) > (b) ? (a) : (b))
#define PS_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#endif
