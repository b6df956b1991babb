// Why a program stutters: its slow frames grouped by cause, and the steady cost of an ordinary frame.
#ifndef PROFSTREAM_VIEWS_WHY_WHY_H
#define PROFSTREAM_VIEWS_WHY_WHY_H

#include "profstream/profile/frames/log.h"

struct ps_why_options {
    struct ps_table_style style;
    struct ps_frame_log_options frames;
    struct ps_output *follow; // if set, it gets a line for each stutter as the samples come
    const char *const *files; // the input, for the commands that the text suggests; borrowed until the end
    size_t file_count;        // 0 if it cannot be read again
};

struct ps_why;

struct ps_why *ps_why_create(const struct ps_why_options *options);
void ps_why_destroy(struct ps_why *why);

// Takes resolved samples, in tick order.
struct ps_sink ps_why_sink(struct ps_why *why);

// Ends the input, and writes the report.
bool ps_why_write(struct ps_why *why, struct ps_output *output, struct ps_error *error);

#endif
