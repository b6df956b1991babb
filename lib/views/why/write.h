// The report, as a screen of text or as rows of data.
#ifndef PROFSTREAM_VIEWS_WHY_WRITE_H
#define PROFSTREAM_VIEWS_WHY_WRITE_H

#include "model.h"

// Each returns the table, for the caller to finish.
struct ps_table *ps_why_write_text(const struct ps_why *why, struct ps_output *output);
struct ps_table *ps_why_write_data(const struct ps_why *why, struct ps_output *output,
                                   const struct ps_error *error);

// For --follow. TSV's heading comes before the first stutter, and the final rows share it.
void ps_why_write_follow_heading(const struct ps_why_options *options);

// Each writes one line. `cause` is NULL if none has enough evidence.
void ps_why_write_stutter_data(const struct ps_why *why, const struct ps_video_frame *frame,
                               const struct ps_cause *cause, struct ps_output *output);
void ps_why_write_stutter_text(const struct ps_why *why, const struct ps_video_frame *frame,
                               const struct ps_cause *cause, struct ps_output *output);

// For the page: the screen with only the titles of its causes, and one cause in full.
struct ps_table *ps_why_write_outline(const struct ps_why *why, size_t causes, struct ps_output *output);
void ps_why_write_cause(const struct ps_why *why, size_t rank, struct ps_table *table);

// Adds words such as `waiting for Inflate`, in about `columns` columns.
void ps_why_add_cause(const struct ps_why *why, const struct ps_cause *cause, size_t columns,
                      struct ps_buffer *out);

#endif
