// The weight of one link of a chain: from the call before a return address to a frame inside it.
#ifndef PROFSTREAM_RESOLVE_LINKS_H
#define PROFSTREAM_RESOLVE_LINKS_H

#include "method.h"

// Far below any chain's score, with room to add to it.
enum { PS_NO_LINK = INT32_MIN / 2 };

// Says whether the call can lead to any function whose address is taken.
static inline bool ps_link_goes_anywhere(const struct ps_return *site)
{
    return site->call.reach->has_pointer || site->call.reach->has_slot || site->call.reach->import_count ||
           site->enters_program;
}

// Returns the weight of such a call, at `outer`, leading to the place `inner`, whose address is taken.
int32_t ps_link_by_pointer(const struct ps_walk *walk, uint32_t inner, uint32_t outer);

// Returns the weight of the call at `place` leading to the IP outside the program, or PS_NO_LINK.
int32_t ps_link_to_outside(const struct ps_walk *walk, uint32_t place);

// Fills the sums in the walk's steps, which the other calls read.
void ps_link_count_words(struct ps_walk *walk);

// Returns the weight of a link that the code proves: `weight`, more or less by how well the frame fits.
int32_t ps_link_proven(const struct ps_walk *walk, uint32_t inner, uint32_t outer, int32_t weight);

#endif
