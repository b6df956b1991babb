// Choosing the functions and the pieces of stacks that tell a cause.
#ifndef PROFSTREAM_VIEWS_WHY_PLACES_H
#define PROFSTREAM_VIEWS_WHY_PLACES_H

#include "model.h"

// Fills `subject`, `culprit` and `entry`, once all causes are known.
void ps_cause_find_places(const struct ps_why *why, struct ps_cause *cause);

#endif
