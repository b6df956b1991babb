// Buffered writing to a descriptor, or to a file that appears whole or not at all.
//
// Append to `buffer`, and call ps_output_drain now and then, such as after each line. The first failure
// sticks, and every later call reports it.
#ifndef PROFSTREAM_BASE_OUTPUT_H
#define PROFSTREAM_BASE_OUTPUT_H

#include "profstream/base/buffer.h"
#include "profstream/base/error.h"

// Each block that passes through a pipe may wake an idle processor, which is slow in a virtual machine.
// Larger blocks than this would outgrow the processor's cache.
enum { PS_OUTPUT_BLOCK_BYTES = 512 << 10 };

struct ps_output {
    struct ps_buffer buffer;
    const char *name; // for messages; borrowed
    int descriptor;
    int failure;                        // errno of the first failed write, or 0
    struct ps_replacement *replacement; // set while a file is being replaced
};

// Takes over `descriptor`.
void ps_output_open(struct ps_output *output, int descriptor, const char *name);

// Writes `path` through a temporary file beside it, which ps_output_close renames. Signals that would leave
// that file behind wait from the first write until the close. A device or a FIFO is written directly, and
// `-` is standard output.
bool ps_output_open_file(struct ps_output *output, const char *path, struct ps_error *error);

// Writes out the buffer.
bool ps_output_flush(struct ps_output *output, struct ps_error *error);

// Writes out the buffer if it holds a block's worth.
static inline bool ps_output_drain(struct ps_output *output, struct ps_error *error)
{
    return (output->buffer.length < PS_OUTPUT_BLOCK_BYTES && !output->failure) ||
           ps_output_flush(output, error);
}

// Flushes and closes, and puts a file in place. The output is released even on failure.
bool ps_output_close(struct ps_output *output, struct ps_error *error);

// Closes the output if `ok`, and abandons it otherwise. Returns whether all went well.
bool ps_output_finish(struct ps_output *output, bool ok, struct ps_error *error);

// Releases the output without writing more. A file that it was to replace stays as it was.
void ps_output_abandon(struct ps_output *output);

#endif
