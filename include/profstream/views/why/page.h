// The report as one HTML page to share: under 1 MB, with no script, and with no folders or user names.
#ifndef PROFSTREAM_VIEWS_WHY_PAGE_H
#define PROFSTREAM_VIEWS_WHY_PAGE_H

#include "profstream/views/why/why.h"

struct ps_page;

struct ps_page *ps_page_create(void);
void ps_page_destroy(struct ps_page *page);

// Takes the same stream as ps_why_sink.
struct ps_sink ps_page_sink(struct ps_page *page);

// Call it after ps_why_write.
bool ps_page_write(struct ps_page *page, struct ps_why *why, struct ps_output *output,
                   struct ps_error *error);

#endif
