// A stable sort whose time grows only in step with the number of items.
#ifndef PROFSTREAM_BASE_RADIX_H
#define PROFSTREAM_BASE_RADIX_H

#include "profstream/base/text.h"

// An item's key is a list of numbers, the most significant first. This sets `*part` to the one at `index`,
// and returns whether more follow. That must be the same for all items whose keys are equal so far.
typedef bool ps_key_reader(const void *item, size_t index, uint64_t *part);

// Sorts by ascending key. Items with equal keys keep their order.
void ps_radix_sort(void *items, size_t count, size_t item_size, ps_key_reader *read_key);

// Reads a text as a key that sorts in byte order.
bool ps_text_key(struct ps_text text, size_t index, uint64_t *part);

#endif
