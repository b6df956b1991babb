// The two outputs of a comparison.
#ifndef PROFSTREAM_VIEWS_DIFF_WRITE_H
#define PROFSTREAM_VIEWS_DIFF_WRITE_H

#include "match.h"

struct ps_diff {
    struct ps_diff_options options;
    struct ps_side *sides[PS_DIFF_SIDES];
    struct ps_match match;
    bool per_frame; // both sides have frames; otherwise costs are shares of time
};

bool ps_diff_write_tables(const struct ps_diff *diff, struct ps_output *output, struct ps_error *error);
bool ps_diff_write_folded(const struct ps_diff *diff, struct ps_output *output, struct ps_error *error);

#endif
