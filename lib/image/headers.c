// Reading the headers of a PE or ELF module from a file or from memory.
#include "profstream/image/headers.h"

#include "profstream/base/alloc.h"

enum {
    HEADER_BYTES = 8192,
    PAGE_BYTES = 4096,

    PE_SIGNATURE = 0x4550,
    PE_MAGIC_32 = 0x10b,
    PE_MAGIC_64 = 0x20b,
    PE_IS_DLL = 0x2000,
    PE_CODE_FLAGS = 0x20000020, // holds code, or may be executed
    PE_DIRECTORY_BYTES = 8,
    PE_SECTION_BYTES = 40,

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

static struct ps_segment parse_pe_section(struct ps_cursor *cursor, uint64_t offset)
{
    struct ps_segment segment = {.header_offset = offset};
    segment.memory_size = word_at(cursor, offset + 8, 32);
    segment.rva = ps_cursor_u32(cursor);
    const uint32_t raw_size = ps_cursor_u32(cursor);
    segment.file_offset = ps_cursor_u32(cursor);
    const uint64_t flags = word_at(cursor, offset + 36, 32);
    if (segment.memory_size == 0)
        segment.memory_size = raw_size;
    segment.file_size = segment.file_offset ? PS_MIN(raw_size, segment.memory_size) : 0;
    segment.is_code = flags & PE_CODE_FLAGS;
    segment.is_writable = flags >> 31;
    return segment;
}

static bool parse_pe(struct ps_headers *headers, struct ps_cursor *cursor)
{
    const uint64_t start = word_at(cursor, 0x3c, 32), optional = start + 24;
    const uint64_t magic = word_at(cursor, optional, 16);
    const uint64_t count = word_at(cursor, start + 6, 16);
    if (word_at(cursor, start, 32) != PE_SIGNATURE || (magic != PE_MAGIC_32 && magic != PE_MAGIC_64) ||
        count > PS_MAX_SEGMENTS)
        return false;
    const bool is_wide = magic == PE_MAGIC_64;
    headers->is_pe = true;
    headers->bits = is_wide ? 64 : 32;
    headers->signature_offset = (uint32_t)start;
    headers->timestamp = (uint32_t)word_at(cursor, start + 8, 32);
    headers->symbols_offset = ps_cursor_u32(cursor);
    headers->symbol_count = ps_cursor_u32(cursor);
    const uint64_t table = optional + ps_cursor_u16(cursor);
    headers->is_library = ps_cursor_u16(cursor) & PE_IS_DLL;
    headers->entry_rva = word_at(cursor, optional + 16, 32);
    headers->base = word_at(cursor, optional + (is_wide ? 24 : 28), headers->bits);
    headers->size = word_at(cursor, optional + 56, 32);
    headers->checksum = (uint32_t)word_at(cursor, optional + 64, 32);
    const uint64_t directory_count = word_at(cursor, optional + (is_wide ? 108 : 92), 32);
    // The optional header may end before its count does, and the section table then lies there.
    const uint64_t room = table > cursor->at ? (table - cursor->at) / PE_DIRECTORY_BYTES : 0;
    headers->directory_count = (uint32_t)PS_MIN(PS_MIN(directory_count, room), PS_PE_DIRECTORY_COUNT);
    headers->directories_offset = (uint32_t)cursor->at;
    for (uint32_t i = 0; i < headers->directory_count; i++) {
        headers->directories[i].rva = ps_cursor_u32(cursor);
        headers->directories[i].size = ps_cursor_u32(cursor);
    }
    for (uint64_t i = 0; i < count; i++)
        headers->segments[headers->segment_count++] = parse_pe_section(cursor, table + i * PE_SECTION_BYTES);
    return true;
}

// Its `rva` is an address as yet.
static struct ps_segment parse_elf_segment(struct ps_cursor *cursor, uint64_t offset, uint32_t bits)
{
    struct ps_segment segment = {.header_offset = offset};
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

static bool parse_elf(struct ps_headers *headers, struct ps_cursor *cursor)
{
    const uint32_t bits = headers->bits = (word_at(cursor, 4, 16) & 0xff) == ELF_CLASS_64 ? 64 : 32;
    const uint64_t entry = word_at(cursor, 24, bits), table = ps_cursor_word(cursor, bits);
    const uint64_t entry_size = word_at(cursor, bits == 64 ? 54 : 42, 16), count = ps_cursor_u16(cursor);
    for (uint64_t i = 0; i < count && !cursor->failed; i++) {
        const uint64_t offset = table + i * entry_size, type = word_at(cursor, offset, 32);
        if (type == ELF_LOAD && headers->segment_count == PS_MAX_SEGMENTS)
            return false;
        if (type == ELF_LOAD)
            headers->segments[headers->segment_count++] = parse_elf_segment(cursor, offset, bits);
        else if (type == ELF_NOTE && headers->note_count < PS_MAX_NOTE_SEGMENTS)
            headers->notes[headers->note_count++] = parse_elf_segment(cursor, offset, bits);
    }
    // The format has loadable segments in order of address.
    headers->base = headers->segments[0].rva / PAGE_BYTES * PAGE_BYTES;
    headers->entry_rva = entry ? entry - headers->base : 0;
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

bool ps_headers_read(struct ps_headers *headers, const struct ps_byte_source *source)
{
    // A page at a time, since the second may not be mapped.
    char bytes[HEADER_BYTES];
    size_t size = source->read(source->handle, source->start, bytes, PAGE_BYTES);
    if (size == PAGE_BYTES)
        size += source->read(source->handle, source->start + size, bytes + size, sizeof bytes - size);
    struct ps_cursor cursor = ps_cursor_of(bytes, size);
    *headers = (struct ps_headers){0};
    bool ok = false;
    if (ps_text_starts((struct ps_text){bytes, size}, "MZ"))
        ok = parse_pe(headers, &cursor);
    else if (ps_text_starts((struct ps_text){bytes, size}, "\177ELF"))
        ok = parse_elf(headers, &cursor);
    return ok && !cursor.failed && headers->segment_count > 0 && headers->size > 0 &&
           headers->size < UINT32_MAX;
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
