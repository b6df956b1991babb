// Deciding whether a cause is periodic.
#ifndef PROFSTREAM_VIEWS_WHY_RHYTHM_H
#define PROFSTREAM_VIEWS_WHY_RHYTHM_H

#include "model.h"

struct ps_rhythm ps_cause_rhythm(const struct ps_why *why, const struct ps_cause *cause);

#endif
