// Reading the bytes before an address as a call.
#include "call_bytes.h"

#include "profstream/base/alloc.h"
#include "profstream/x86/decode.h"

enum { LONGEST_CALL = 7, DIRECT_CALL_BYTES = 5, OPCODE_CALL = 0xe8 };

struct ps_call_bytes ps_call_bytes_before(const struct ps_image *image, uint64_t va)
{
    const struct ps_section *section = ps_image_section_at(image, va - 1);
    if (!section)
        return (struct ps_call_bytes){0};
    const size_t count = (size_t)PS_MIN(va - section->va, LONGEST_CALL);
    struct ps_buffer scratch = {0};
    struct ps_cursor before = ps_image_read(image, va - count, count, &scratch);
    struct ps_call_bytes call = {.is_indirect = ps_x86_ends_in_indirect_call(before.bytes, before.size)};
    ps_cursor_seek(&before, before.size - DIRECT_CALL_BYTES);
    call.is_direct = ps_cursor_u8(&before) == OPCODE_CALL && !before.failed;
    const uint64_t target = va + (uint64_t)(int32_t)ps_cursor_u32(&before);
    call.target = image->bits == 32 ? (uint32_t)target : target;
    ps_buffer_free(&scratch);
    return call;
}
