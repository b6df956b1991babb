// What the bytes before an address look like. Code cannot be decoded backwards, so they may only resemble a
// call, or resemble both kinds.
#ifndef PROFSTREAM_UNWIND_CALL_BYTES_H
#define PROFSTREAM_UNWIND_CALL_BYTES_H

#include "profstream/image/image.h"

struct ps_call_bytes {
    bool is_indirect, is_direct;
    uint64_t target; // of a direct call
};

struct ps_call_bytes ps_call_bytes_before(const struct ps_image *image, uint64_t va);

#endif
