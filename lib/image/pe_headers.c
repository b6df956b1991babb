// Reading the headers and the section table of a PE32 or PE32+ module, for images and for the recorder.
#include "pe_headers.h"

#include "profstream/base/alloc.h"

enum {
    NEW_HEADER_POINTER = 0x3c,
    SIGNATURE = 0x4550, // "PE\0\0"
    FILE_HEADER_BYTES = 24,
    LONGEST_OPTIONAL_HEADER = 240,
    DIRECTORY_BYTES = 8,
    SECTOR_BYTES = 512,
    MAGIC_PE32 = 0x10b,
    MAGIC_PE32_PLUS = 0x20b,
    FILE_IS_DLL = 0x2000,
};

static struct ps_cursor read_at(const struct ps_byte_source *source, uint64_t offset, void *bytes,
                                size_t size)
{
    return ps_cursor_of(bytes, source->read(source->handle, source->start + offset, bytes, size));
}

static enum ps_pe_fault read_file_header(struct ps_headers *headers, const struct ps_byte_source *source)
{
    uint8_t bytes[FILE_HEADER_BYTES];
    struct ps_cursor cursor = read_at(source, NEW_HEADER_POINTER, bytes, 4);
    headers->signature_offset = ps_cursor_u32(&cursor);
    if (!cursor.failed)
        cursor = read_at(source, headers->signature_offset, bytes, sizeof bytes);
    const uint32_t signature = ps_cursor_u32(&cursor);
    headers->machine = ps_cursor_u16(&cursor);
    headers->section_count = ps_cursor_u16(&cursor);
    headers->timestamp = ps_cursor_u32(&cursor);
    headers->symbols_offset = ps_cursor_u32(&cursor);
    headers->symbol_count = ps_cursor_u32(&cursor);
    headers->optional_offset = (uint64_t)headers->signature_offset + FILE_HEADER_BYTES;
    headers->sections_offset = headers->optional_offset + ps_cursor_u16(&cursor);
    headers->is_library = ps_cursor_u16(&cursor) & FILE_IS_DLL;
    if (cursor.failed)
        return PS_PE_CUT_SHORT;
    return signature == SIGNATURE ? PS_PE_WHOLE : PS_PE_NO_SIGNATURE;
}

static enum ps_pe_fault read_optional_header(struct ps_headers *headers, const struct ps_byte_source *source)
{
    uint8_t bytes[LONGEST_OPTIONAL_HEADER];
    const uint64_t size = headers->sections_offset - headers->optional_offset;
    struct ps_cursor cursor =
        read_at(source, headers->optional_offset, bytes, (size_t)PS_MIN(size, sizeof bytes));
    headers->magic = ps_cursor_u16(&cursor);
    const bool is_wide = headers->magic == MAGIC_PE32_PLUS;
    headers->bits = is_wide ? 64 : 32;
    ps_cursor_seek(&cursor, 16);
    headers->entry_rva = ps_cursor_u32(&cursor);
    ps_cursor_seek(&cursor, is_wide ? 24 : 28);
    headers->base = ps_cursor_word(&cursor, headers->bits);
    ps_cursor_seek(&cursor, 36);
    headers->file_alignment = ps_cursor_u32(&cursor);
    ps_cursor_seek(&cursor, 56);
    headers->size = ps_cursor_u32(&cursor);
    ps_cursor_seek(&cursor, 64);
    headers->checksum = ps_cursor_u32(&cursor);
    ps_cursor_seek(&cursor, is_wide ? 108 : 92);
    const uint32_t count = ps_cursor_u32(&cursor);
    if (cursor.failed)
        return PS_PE_CUT_SHORT;
    // The optional header may end before its count does, and the section table then lies there.
    const size_t room = PS_MIN(ps_cursor_left(&cursor) / DIRECTORY_BYTES, PS_PE_DIRECTORY_COUNT);
    headers->directory_count = (uint32_t)PS_MIN(count, room);
    headers->directories_offset = (uint32_t)(headers->optional_offset + cursor.at);
    for (uint32_t i = 0; i < headers->directory_count; i++) {
        headers->directories[i].rva = ps_cursor_u32(&cursor);
        headers->directories[i].size = ps_cursor_u32(&cursor);
    }
    return is_wide || headers->magic == MAGIC_PE32 ? PS_PE_WHOLE : PS_PE_UNKNOWN_MAGIC;
}

enum ps_pe_fault ps_pe_headers_read(struct ps_headers *headers, const struct ps_byte_source *source)
{
    *headers = (struct ps_headers){.is_pe = true};
    const enum ps_pe_fault fault = read_file_header(headers, source);
    return fault == PS_PE_WHOLE ? read_optional_header(headers, source) : fault;
}

struct ps_pe_section ps_pe_section_parse(const struct ps_headers *headers, struct ps_cursor *table)
{
    struct ps_pe_section section = {.segment.header_offset = headers->sections_offset + table->at};
    struct ps_segment *segment = &section.segment;
    for (size_t i = 0; i + 1 < sizeof section.name; i++)
        section.name[i] = (char)ps_cursor_u8(table);
    segment->memory_size = ps_cursor_u32(table);
    segment->rva = ps_cursor_u32(table);
    const uint32_t raw_size = ps_cursor_u32(table);
    const uint32_t raw_offset = ps_cursor_u32(table);
    ps_cursor_take(table, 12);
    section.flags = ps_cursor_u32(table);
    // Watcom's linker leaves VirtualSize 0, and the loader then goes by the raw size.
    if (segment->memory_size == 0)
        segment->memory_size = raw_size;
    // The loader reads whole sectors, and packers leave offsets that rely on it.
    const uint64_t slack = headers->file_alignment >= SECTOR_BYTES ? raw_offset % SECTOR_BYTES : 0;
    segment->file_offset = raw_offset - slack;
    segment->file_size = raw_offset && raw_size ? PS_MIN(slack + raw_size, segment->memory_size) : 0;
    segment->is_code = section.flags & (PS_PE_SECTION_HAS_CODE | PS_PE_SECTION_EXECUTES);
    segment->is_writable = section.flags >> 31;
    return section;
}
