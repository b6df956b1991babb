// Decoding an image's instructions in any order.
#ifndef PROFSTREAM_ANALYSIS_CODE_READER_H
#define PROFSTREAM_ANALYSIS_CODE_READER_H

#include "profstream/image/image.h"
#include "profstream/x86/decode.h"

// Set the first two members and zero the rest. Free the window when done.
struct ps_code_reader {
    const struct ps_image *image;
    struct ps_decoder *decoder;
    struct ps_buffer window;
    uint64_t window_va;
};

// Returns false if there is no valid instruction at `va`.
static inline bool ps_code_read(struct ps_code_reader *reader, uint64_t va,
                                struct ps_instruction *instruction)
{
    enum { WINDOW_BYTES = 4096 };
    struct ps_buffer *window = &reader->window;
    if (va - reader->window_va >= window->length ||
        window->length - (va - reader->window_va) < PS_X86_LONGEST) {
        window->length = ps_image_read(reader->image, va, WINDOW_BYTES, window).size;
        reader->window_va = va;
    }
    const size_t offset = (size_t)(va - reader->window_va);
    return offset < window->length && ps_decode(reader->decoder, (const uint8_t *)window->bytes + offset,
                                                window->length - offset, va, instruction);
}

#endif
