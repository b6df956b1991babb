// LZ4's legacy frame format, in which x64dbg saves its databases.
#ifndef PROFSTREAM_BASE_LZ4_H
#define PROFSTREAM_BASE_LZ4_H

#include "profstream/base/buffer.h"
#include "profstream/base/input.h"

#define PS_LZ4_MAGIC "\x02\x21\x4c\x18"

// Unpacks the next block, of up to 8 MiB, onto the end of `unpacked`. Call it while `input` has bytes.
bool ps_lz4_read_block(struct ps_input *input, struct ps_buffer *unpacked, struct ps_error *error);

#endif
