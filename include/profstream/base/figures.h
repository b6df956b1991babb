// The arithmetic and the grammar of figures in a report.
#ifndef PROFSTREAM_BASE_FIGURES_H
#define PROFSTREAM_BASE_FIGURES_H

#include <stdint.h>

// This and ps_percent are 0 when `whole` is.
static inline double ps_ratio(double part, uint64_t whole)
{
    return whole ? part / (double)whole : 0;
}

static inline double ps_percent(uint64_t part, uint64_t whole)
{
    return ps_ratio(100 * (double)part, whole);
}

// The ending of a regular noun after `count`.
static inline const char *ps_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

#endif
