// LZ4 through liblz4. After its magic number, a legacy frame is blocks, each led by its size in four bytes.
#include "profstream/base/lz4.h"

#include <inttypes.h>
#include <lz4.h>

enum { SIZE_BYTES = 4, BLOCK_BYTES = 8 << 20 };

static bool fail_damaged(const struct ps_input *input, struct ps_error *error)
{
    return ps_fail_placed(error, "%s: byte %" PRIu64 ": the LZ4 data is damaged or cut short", input->name,
                          input->offset);
}

bool ps_lz4_read_block(struct ps_input *input, struct ps_buffer *unpacked, struct ps_error *error)
{
    if (!ps_input_fill(input, SIZE_BYTES, error))
        return false;
    struct ps_text bytes = ps_input_bytes(input);
    if (ps_text_starts(bytes, PS_LZ4_MAGIC)) {
        ps_input_consume(input, SIZE_BYTES);
        return true;
    }
    if (bytes.length < SIZE_BYTES)
        return fail_damaged(input, error);
    size_t size = 0;
    for (size_t i = SIZE_BYTES; i-- > 0;)
        size = size << 8 | (uint8_t)bytes.bytes[i];
    if (size > LZ4_COMPRESSBOUND(BLOCK_BYTES))
        return fail_damaged(input, error);
    if (!ps_input_fill(input, SIZE_BYTES + size, error))
        return false;
    bytes = ps_input_bytes(input);
    if (bytes.length < SIZE_BYTES + size)
        return fail_damaged(input, error);
    char *room = ps_buffer_reserve(unpacked, BLOCK_BYTES);
    const int length = LZ4_decompress_safe(bytes.bytes + SIZE_BYTES, room, (int)size, BLOCK_BYTES);
    if (length < 0)
        return fail_damaged(input, error);
    ps_buffer_commit(unpacked, room + length);
    ps_input_consume(input, SIZE_BYTES + size);
    return true;
}
