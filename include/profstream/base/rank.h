// Binary search in an array of structures that is sorted by one unsigned member.
#ifndef PROFSTREAM_BASE_RANK_H
#define PROFSTREAM_BASE_RANK_H

#include <stddef.h>
#include <stdint.h>

// Returns how many of the `count` items have a `member` of at most `value`. The member has 32 or 64 bits.
#define PS_RANK(items, count, member, value)                                                                 \
    ((count) ? ps_rank(&(items)->member, sizeof((items)->member), sizeof *(items), count, value) : 0)

static inline size_t ps_rank(const void *first_key, size_t key_size, size_t stride, size_t count,
                             uint64_t value)
{
    size_t low = 0;
    while (count > 0) {
        const size_t half = count / 2;
        const void *key = (const char *)first_key + (low + half) * stride;
        const uint64_t found = key_size == 4 ? *(const uint32_t *)key : *(const uint64_t *)key;
        low = found <= value ? low + count - half : low;
        count = half;
    }
    return low;
}

#endif
