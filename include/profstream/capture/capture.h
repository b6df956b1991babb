// The reader of M2SAMPLE captures, version 2.
#ifndef PROFSTREAM_CAPTURE_CAPTURE_H
#define PROFSTREAM_CAPTURE_CAPTURE_H

#include "profstream/base/input.h"
#include "profstream/stream/sink.h"

// Delivers the capture in `input` as notes and raw samples, in constant memory, and adds the samples to
// `*sample_count`. On damage, every whole record before it has been delivered, and the error has its offset.
// Captures that were joined with cat are read one after the other.
bool ps_capture_read(struct ps_input *input, const struct ps_sink *sink, uint64_t *sample_count,
                     struct ps_error *error);

#endif
