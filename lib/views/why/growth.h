// Which functions grew in a slow frame, and which of them stands for a sample's cause.
#ifndef PROFSTREAM_VIEWS_WHY_GROWTH_H
#define PROFSTREAM_VIEWS_WHY_GROWTH_H

#include "model.h"

// A stretch of time can be seen one sample too long, so less than this is no growth.
#define PS_LEAST_EXTRA_SAMPLES 1.5

struct ps_growth;

struct ps_growth *ps_growth_create(const struct ps_why *why);
void ps_growth_destroy(struct ps_growth *growth);

// Makes this the present frame. Each of its samples stands for `sample_us`.
void ps_growth_measure(struct ps_growth *growth, const struct ps_logged_frame *frame, double sample_us);

// The first pass: remembers how the present frame's functions grew.
void ps_growth_learn(struct ps_growth *growth, const struct ps_logged_frame *frame);

// The second pass: picks the functions that can be causes in the present frame. Then ps_growth_key gives the
// key for a running or queued sample of the subject, or returns false if it is in none of them.
void ps_growth_choose(struct ps_growth *growth, const struct ps_logged_frame *frame);
bool ps_growth_key(const struct ps_growth *growth, const struct ps_short_stack *stack,
                   struct ps_cause_key *key);

// Returns how many of a key's samples in the present frame are more than usual. That is 0 if they are more
// only because the thread had no processor.
double ps_growth_extra(const struct ps_growth *growth, const struct ps_cause_key *key, uint32_t running,
                       uint32_t queued);

// Says whether ordinary frames hardly ever run the code that a key stands for.
bool ps_growth_is_rare(const struct ps_growth *growth, const struct ps_cause_key *key);

#endif
