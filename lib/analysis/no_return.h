// Calls that never return. In code without padding, only that shows where the calling function ends.
#ifndef PROFSTREAM_ANALYSIS_NO_RETURN_H
#define PROFSTREAM_ANALYSIS_NO_RETURN_H

#include "profstream/analysis/code.h"
#include "profstream/base/map.h"

// Says whether the call is known never to return. `known` is a map with values of one bool, which keeps the
// answers for the next time.
bool ps_call_never_returns(const struct ps_code *code, const struct ps_mark *call, struct ps_map *known);

#endif
