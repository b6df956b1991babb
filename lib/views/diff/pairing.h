// Which functions of two streams are the same. pairing.c explains the method.
#ifndef PROFSTREAM_VIEWS_DIFF_PAIRING_H
#define PROFSTREAM_VIEWS_DIFF_PAIRING_H

#include "match.h"

struct ps_partner {
    uint32_t label; // the other side's, or PS_NO_ID
    bool has_moved; // the code of this function's module has
};

// Sets each of `partners` to an array by that side's labels, for the caller to free, and fills in the counts
// of `match`.
void ps_pair_functions(struct ps_side *const *sides, struct ps_partner **partners, struct ps_match *match,
                       const struct ps_error *error);

#endif
