// Reading the headers of a PE or ELF module from a file or from memory.
#include "profstream/image/headers.h"

#include "pe_headers.h"
#include "profstream/base/alloc.h"

enum {
    PAGE_BYTES = 4096,

    ELF_HEADER_BYTES = 64,
    LONGEST_ELF_TABLE = 8192,
    ELF_CLASS_64 = 2,
    ELF_LOAD = 1,
    ELF_NOTE = 4,
    ELF_EXECUTES = 1,
    ELF_WRITES = 2,
};

static uint64_t word_at(struct ps_cursor *cursor, uint64_t offset, uint32_t bits)
{
    ps_cursor_seek(cursor, offset);
    return bits == 16 ? ps_cursor_u16(cursor) : ps_cursor_word(cursor, bits);
}

static bool read_pe(struct ps_headers *headers, const struct ps_byte_source *source)
{
    if (ps_pe_headers_read(headers, source) != PS_PE_WHOLE || headers->section_count > PS_MAX_SEGMENTS)
        return false;
    uint8_t bytes[PS_MAX_SEGMENTS * PS_PE_SECTION_BYTES];
    const size_t size = (size_t)headers->section_count * PS_PE_SECTION_BYTES;
    struct ps_cursor table = ps_cursor_of(
        bytes, source->read(source->handle, source->start + headers->sections_offset, bytes, size));
    while (headers->segment_count < headers->section_count)
        headers->segments[headers->segment_count++] = ps_pe_section_parse(headers, &table).segment;
    return !table.failed;
}

// Its `rva` is an address as yet.
static struct ps_segment parse_elf_segment(struct ps_cursor *cursor, uint64_t offset, uint32_t bits)
{
    struct ps_segment segment = {0};
    segment.file_offset = word_at(cursor, offset + bits / 8, bits);
    segment.rva = ps_cursor_word(cursor, bits);
    ps_cursor_word(cursor, bits);
    const uint64_t file_size = ps_cursor_word(cursor, bits);
    segment.memory_size = ps_cursor_word(cursor, bits);
    segment.file_size = PS_MIN(file_size, segment.memory_size);
    const uint64_t flags = word_at(cursor, offset + (bits == 64 ? 4 : 24), 32);
    segment.is_code = flags & ELF_EXECUTES;
    segment.is_writable = flags & ELF_WRITES;
    return segment;
}

// The program headers usually follow the file's header, but tools that add a segment move them to the end.
static bool read_elf_segments(struct ps_headers *headers, const struct ps_byte_source *source, uint64_t table,
                              uint64_t entry_size, uint64_t count)
{
    uint8_t bytes[LONGEST_ELF_TABLE];
    const size_t size = (size_t)PS_MIN(count * entry_size, sizeof bytes);
    struct ps_cursor cursor =
        ps_cursor_of(bytes, source->read(source->handle, source->start + table, bytes, size));
    for (uint64_t i = 0; i < count && !cursor.failed; i++) {
        const uint64_t type = word_at(&cursor, i * entry_size, 32);
        struct ps_segment segment = parse_elf_segment(&cursor, i * entry_size, headers->bits);
        segment.header_offset = table + i * entry_size;
        if (type == ELF_LOAD && headers->segment_count == PS_MAX_SEGMENTS)
            return false;
        if (type == ELF_LOAD)
            headers->segments[headers->segment_count++] = segment;
        else if (type == ELF_NOTE && headers->note_count < PS_MAX_NOTE_SEGMENTS)
            headers->notes[headers->note_count++] = segment;
    }
    return !cursor.failed;
}

// Turns the segments' addresses into RVAs.
static bool place_elf_segments(struct ps_headers *headers)
{
    // The format has loadable segments in order of address.
    headers->base = headers->segments[0].rva / PAGE_BYTES * PAGE_BYTES;
    for (size_t i = 0; i < headers->note_count; i++)
        headers->notes[i].rva -= headers->base;
    for (size_t i = 0; i < headers->segment_count; i++) {
        struct ps_segment *segment = &headers->segments[i];
        segment->rva -= headers->base;
        if (segment->rva >= UINT32_MAX || segment->memory_size >= UINT32_MAX ||
            segment->file_offset >= UINT32_MAX)
            return false;
        headers->size = PS_MAX(headers->size, segment->rva + segment->memory_size);
    }
    return true;
}

static bool read_elf(struct ps_headers *headers, const struct ps_byte_source *source, struct ps_cursor header)
{
    const uint32_t bits = headers->bits = (word_at(&header, 4, 16) & 0xff) == ELF_CLASS_64 ? 64 : 32;
    const uint64_t entry = word_at(&header, 24, bits), table = ps_cursor_word(&header, bits);
    const uint64_t entry_size = word_at(&header, bits == 64 ? 54 : 42, 16), count = ps_cursor_u16(&header);
    if (header.failed || table >= UINT32_MAX ||
        !read_elf_segments(headers, source, table, entry_size, count) || !place_elf_segments(headers))
        return false;
    headers->entry_rva = entry ? entry - headers->base : 0;
    // In memory, those were other bytes unless the table is loaded at its offset in the file.
    const struct ps_segment *holder = ps_headers_segment_at(headers, table);
    return !source->is_loaded || table < PAGE_BYTES || (holder && holder->rva == holder->file_offset);
}

bool ps_headers_read(struct ps_headers *headers, const struct ps_byte_source *source)
{
    char bytes[ELF_HEADER_BYTES];
    const struct ps_text start = {bytes, source->read(source->handle, source->start, bytes, sizeof bytes)};
    *headers = (struct ps_headers){0};
    bool ok = false;
    if (ps_text_starts(start, "MZ"))
        ok = read_pe(headers, source);
    else if (ps_text_starts(start, "\177ELF"))
        ok = read_elf(headers, source, ps_cursor_of(start.bytes, start.length));
    return ok && headers->segment_count > 0 && headers->size > 0 && headers->size < UINT32_MAX;
}

const struct ps_segment *ps_headers_segment_at(const struct ps_headers *headers, uint64_t rva)
{
    for (size_t i = 0; i < headers->segment_count; i++)
        if (rva - headers->segments[i].rva < headers->segments[i].memory_size)
            return &headers->segments[i];
    return NULL;
}

struct ps_cursor ps_byte_source_read(const struct ps_byte_source *source, const struct ps_headers *headers,
                                     uint64_t rva, void *bytes, size_t size)
{
    const struct ps_segment *segment = ps_headers_segment_at(headers, rva);
    if (!segment)
        return ps_cursor_of(NULL, 0);
    const uint64_t offset = rva - segment->rva;
    const uint64_t length = source->is_loaded ? segment->memory_size : segment->file_size;
    if (offset >= length)
        return ps_cursor_of(NULL, 0);
    const uint64_t place = source->start + (source->is_loaded ? rva : segment->file_offset + offset);
    return ps_cursor_of(bytes,
                        source->read(source->handle, place, bytes, (size_t)PS_MIN(size, length - offset)));
}
