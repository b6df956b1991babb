// The one reader and the one writer of the text stream.
#ifndef PROFSTREAM_STREAM_STREAM_H
#define PROFSTREAM_STREAM_STREAM_H

#include "profstream/base/input.h"
#include "profstream/base/output.h"
#include "profstream/stream/sink.h"

enum ps_stage { PS_STAGE_ANY, PS_STAGE_RAW, PS_STAGE_RESOLVED };

// Delivers every line of `input` to `sink`, up to the first that is damaged or not of `stage`, and adds the
// samples delivered to `*sample_count`. Each `#capture` follows a PS_NOTE_START, even where a filter took
// that line away. Labels come as they were written: clean them before they reach a terminal.
bool ps_stream_read(struct ps_input *input, enum ps_stage stage, const struct ps_sink *sink,
                    uint64_t *sample_count, struct ps_error *error);

// Returns a sink that writes the stream to `output`.
// A sample that still has its line is written as that line.
struct ps_sink ps_stream_writer(struct ps_output *output);

#endif
