// Deciding whether two groups of slow frames have the same cause.
#ifndef PROFSTREAM_VIEWS_WHY_LIKENESS_H
#define PROFSTREAM_VIEWS_WHY_LIKENESS_H

#include "model.h"

// Returns the deepest function that the end of the critical path stayed in, or better a rare one that it was
// much in; or PS_NO_ID.
uint32_t ps_cause_deep_key(const struct ps_why *why, const struct ps_cause *cause);

// Says whether a new part is just like those of a group. If `is_lenient`, the same key is enough.
bool ps_causes_match(const struct ps_why *why, const struct ps_cause *group, const struct ps_cause *part,
                     bool is_lenient);

// The reasons to join two groups, strongest first.
enum ps_likeness { PS_SAME_DEEP_KEY, PS_SAME_RHYTHM, PS_SAME_CODE_AND_SIZE, PS_SAME_CODE, PS_LIKENESSES };

bool ps_causes_are_one(const struct ps_why *why, const struct ps_cause *large, const struct ps_cause *small,
                       enum ps_likeness likeness);

#endif
