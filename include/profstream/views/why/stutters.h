// The main cause of each stutter, by its frame.
#ifndef PROFSTREAM_VIEWS_WHY_STUTTERS_H
#define PROFSTREAM_VIEWS_WHY_STUTTERS_H

#include "profstream/views/why/why.h"

#define PS_NO_CAUSE SIZE_MAX

struct ps_stutters;

// The result borrows `why`. The first is for after ps_why_write. The second stands in for that call, gives no
// warnings, and returns NULL on failure.
struct ps_stutters *ps_stutters_create(struct ps_why *why);
struct ps_stutters *ps_stutters_find(struct ps_why *why, struct ps_error *error);
void ps_stutters_destroy(struct ps_stutters *stutters);

// Returns the index of the cause to which a frame lost most time, or PS_NO_CAUSE.
size_t ps_stutters_cause(const struct ps_stutters *stutters, uint32_t capture, uint64_t number);

// Returns words such as `waiting for Inflate`, for the caller to free.
char *ps_stutters_describe(const struct ps_stutters *stutters, size_t cause);

#endif
