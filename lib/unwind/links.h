// The weight of one link of a chain: from the call before a return address to a frame inside it.
#ifndef PROFSTREAM_UNWIND_LINKS_H
#define PROFSTREAM_UNWIND_LINKS_H

#include "profstream/unwind/walk.h"

// Far below any chain's score, with room to add to it.
enum { PS_NO_LINK = INT32_MIN / 2 };

// Returns the weight of the call at `outer` leading through a pointer to `inner`, whose address is taken.
int32_t ps_link_by_pointer(const struct ps_walk *walk, uint32_t inner, uint32_t outer);

// Returns the weight of the call at `outer` leading to the IP outside the program, or PS_NO_LINK.
int32_t ps_link_to_outside(const struct ps_walk *walk, uint32_t outer);

// Fills the sums in the walk's states, which the other calls read.
void ps_link_count_words(struct ps_walk *walk);

// Returns the weight of a link that the code proves: `weight`, more or less by how well the frame fits.
int32_t ps_link_proven(const struct ps_walk *walk, uint32_t inner, uint32_t outer, int32_t weight);

#endif
