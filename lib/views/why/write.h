// The report, as a screen of text or as rows of data.
#ifndef PROFSTREAM_VIEWS_WHY_WRITE_H
#define PROFSTREAM_VIEWS_WHY_WRITE_H

#include "model.h"

// Each returns the table, for the caller to finish.
struct ps_table *ps_why_write_text(const struct ps_why *why, struct ps_output *output);
struct ps_table *ps_why_write_data(const struct ps_why *why, struct ps_output *output,
                                   const struct ps_error *error);

#endif
