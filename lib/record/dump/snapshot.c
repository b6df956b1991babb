// What the snapshots of both formats share: copying bytes in, and comparing the code with the file's.
#include "snapshot.h"

#include "profstream/base/alloc.h"

enum { PAGE_BYTES = 4096, BLOCK_BYTES = 256 << 10 };

uint64_t ps_bytes_get(const struct ps_buffer *bytes, uint64_t offset, uint32_t bits)
{
    struct ps_cursor cursor = ps_cursor_of(bytes->bytes, bytes->length);
    ps_cursor_seek(&cursor, offset);
    return bits == 16 ? ps_cursor_u16(&cursor) : ps_cursor_word(&cursor, bits);
}

void ps_bytes_set(struct ps_buffer *bytes, uint64_t offset, uint32_t bits, uint64_t value)
{
    if (offset > bytes->length || bytes->length - offset < bits / 8)
        return;
    for (uint32_t i = 0; i < bits / 8; i++)
        bytes->bytes[offset + i] = (char)(value >> 8 * i);
}

void ps_bytes_add(struct ps_buffer *bytes, uint32_t bits, uint64_t value)
{
    for (uint32_t i = 0; i < bits / 8; i++)
        ps_buffer_add_byte(bytes, (char)(value >> 8 * i));
}

void ps_snapshot_extend(struct ps_snapshot *snapshot, uint64_t length)
{
    struct ps_buffer *bytes = &snapshot->bytes;
    if (length <= bytes->length)
        return;
    const size_t more = (size_t)length - bytes->length;
    memset(ps_buffer_reserve(bytes, more), 0, more);
    bytes->length += more;
}

static size_t room_at(const struct ps_snapshot *snapshot, uint64_t offset, uint64_t size)
{
    return offset < snapshot->bytes.length ? (size_t)PS_MIN(size, snapshot->bytes.length - offset) : 0;
}

void ps_snapshot_copy_file(struct ps_snapshot *snapshot, uint64_t offset, uint64_t file_offset, uint64_t size)
{
    const struct ps_byte_source *file = snapshot->file;
    const size_t room = room_at(snapshot, offset, size);
    if (file && room > 0)
        file->read(file->handle, file_offset, snapshot->bytes.bytes + offset, room);
}

void ps_snapshot_copy_memory(struct ps_snapshot *snapshot, uint64_t offset, uint64_t rva, uint64_t size)
{
    const struct ps_byte_source *memory = &snapshot->memory;
    const size_t room = room_at(snapshot, offset, size);
    // One unreadable page can fail a whole block, which is then read a page at a time.
    size_t careful_until = 0;
    for (size_t done = 0; done < room;) {
        const uint64_t address = memory->start + rva + done;
        const size_t most = done < careful_until ? PAGE_BYTES - (size_t)(address % PAGE_BYTES) : BLOCK_BYTES;
        const size_t length = PS_MIN(most, room - done);
        const size_t count =
            memory->read(memory->handle, address, snapshot->bytes.bytes + offset + done, length);
        if (count == length || done < careful_until)
            done += length;
        else
            careful_until = done + length;
    }
}

bool ps_snapshot_is_loaded(const struct ps_snapshot *snapshot)
{
    // Protectors wipe the headers, so only another module's headers show that it has gone.
    const struct ps_byte_source *memory = &snapshot->memory;
    const struct ps_headers *own = &snapshot->module->headers;
    struct ps_headers present;
    if (ps_headers_read(&present, memory))
        return present.is_pe == own->is_pe && present.timestamp == own->timestamp &&
               (present.size == own->size || present.entry_rva == own->entry_rva);
    char byte;
    return memory->read(memory->handle, memory->start, &byte, 1) == 1;
}

bool ps_snapshot_is_code(const struct ps_snapshot *snapshot, size_t index)
{
    return snapshot->module->headers.segments[index].is_code || snapshot->run_rvas[index];
}

void ps_snapshot_weigh_code(struct ps_snapshot *snapshot, const struct ps_segment *segment, uint64_t offset,
                            uint64_t size)
{
    const size_t room = room_at(snapshot, offset, size);
    if (room == 0)
        return;
    const uint8_t *code = (const uint8_t *)snapshot->bytes.bytes + offset;
    snapshot->code_hash = ps_code_hash(snapshot->code_hash, ps_cursor_of(code, room));
    if (!snapshot->file)
        return;
    snapshot->is_unpacked |= !segment->is_code;
    uint8_t *block = ps_alloc(BLOCK_BYTES, 1);
    for (size_t done = 0; done < room && !snapshot->is_unpacked; done += BLOCK_BYTES) {
        const size_t length = PS_MIN(BLOCK_BYTES, room - done);
        memset(block, 0, length);
        ps_byte_source_read(snapshot->file, &snapshot->module->headers, segment->rva + done, block, length);
        for (size_t at = 0; at + PS_CODE_WINDOW_BYTES <= length; at += PS_CODE_WINDOW_BYTES)
            snapshot->is_unpacked |= ps_code_windows_differ(block + at, code + done + at);
    }
    free(block);
}
