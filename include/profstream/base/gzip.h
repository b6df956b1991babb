// Compressing to the gzip format, through zlib. The same bytes always give the same file.
#ifndef PROFSTREAM_BASE_GZIP_H
#define PROFSTREAM_BASE_GZIP_H

#include "profstream/base/buffer.h"

struct ps_gzip;

// What is compressed is added to `packed`, which the caller may empty between calls.
struct ps_gzip *ps_gzip_start(struct ps_buffer *packed);
void ps_gzip_add(struct ps_gzip *gzip, struct ps_text plain);

// Adds what was held back and the trailer, and releases `gzip`.
void ps_gzip_finish(struct ps_gzip *gzip);

#endif
