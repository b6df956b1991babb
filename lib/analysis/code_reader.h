// Decoding an image's instructions in any order.
#ifndef PROFSTREAM_ANALYSIS_CODE_READER_H
#define PROFSTREAM_ANALYSIS_CODE_READER_H

#include "profstream/image/image.h"
#include "profstream/x86/decode.h"

// Set the first two members and zero the rest. Free the window when done.
struct ps_code_reader {
    const struct ps_image *image;
    struct ps_decoder *decoder;
    struct ps_image_window window;
};

// Returns false if there is no valid instruction at `va`.
static inline bool ps_code_read(struct ps_code_reader *reader, uint64_t va,
                                struct ps_instruction *instruction)
{
    // The decoder uses its cache only if it may read a word past the longest instruction.
    const struct ps_cursor code =
        ps_image_read_near(reader->image, va, PS_X86_LONGEST + sizeof(uint64_t), &reader->window);
    return code.size > 0 && ps_decode(reader->decoder, code.bytes, code.size, va, instruction);
}

#endif
