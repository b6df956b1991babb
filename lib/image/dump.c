// Recognising dumps.
//
// A debugger's raw dump is memory written out as it lies, so its headers still give offsets in the file that
// was loaded. Where they say that .text, at RVA 0x1000, starts at byte 0x400, it now starts at byte 0x1000.
// Nothing marks such a file, so both readings are tried on something that can be recognised.
#include "format.h"

#include "profstream/base/alloc.h"
#include "profstream/image/identity.h"

// Says whether the first import descriptor leads to the name of a DLL.
static bool has_imports(const struct ps_byte_source *source, const struct ps_headers *headers)
{
    uint8_t bytes[256];
    struct ps_cursor cursor =
        ps_byte_source_read(source, headers, headers->directories[PS_PE_IMPORTS].rva, bytes, 16);
    ps_cursor_seek(&cursor, 12);
    cursor = ps_byte_source_read(source, headers, ps_cursor_u32(&cursor), bytes, sizeof bytes);
    return ps_text_ends_nocase(ps_cursor_string(&cursor, sizeof bytes - 1), ".dll");
}

static bool is_blank(const struct ps_byte_source *file, uint64_t offset)
{
    uint8_t bytes[64] = {0};
    const uint8_t zeros[sizeof bytes] = {0};
    file->read(file->handle, offset, bytes, sizeof bytes);
    return memcmp(bytes, zeros, sizeof bytes) == 0;
}

static uint64_t page_count(uint64_t size)
{
    return (size + PS_PAGE_BYTES - 1) / PS_PAGE_BYTES;
}

static bool is_raw_pe(const struct ps_byte_source *file, const struct ps_headers *headers, uint64_t size)
{
    const struct ps_byte_source memory = {file->read, file->handle, .is_loaded = true};
    const bool reads_as_memory = has_imports(&memory, headers);
    if (has_imports(file, headers) != reads_as_memory)
        return reads_as_memory;
    // Failing that, a dump has the size of the loaded module,
    // and padding between its headers and its first section.
    uint64_t first_offset = UINT64_MAX, end_offset = 0;
    for (size_t i = 0; i < headers->segment_count; i++) {
        const struct ps_segment *segment = &headers->segments[i];
        if (segment->file_size > 0) {
            first_offset = PS_MIN(first_offset, segment->file_offset);
            end_offset = PS_MAX(end_offset, segment->file_offset + segment->file_size);
        }
    }
    if (page_count(size) != page_count(headers->size))
        return false;
    if (first_offset < headers->segments[0].rva)
        return size % PS_PAGE_BYTES == 0 && is_blank(file, first_offset);
    return size == headers->size && page_count(end_offset) < page_count(size) && !headers->symbols_offset &&
           !headers->directories[PS_PE_CERTIFICATES].rva;
}

// Section headers are not loaded. The first of them is all zeros, and the second is not.
static bool is_raw_elf(const struct ps_byte_source *file, const struct ps_headers *headers, uint64_t size)
{
    const struct ps_segment *last = &headers->segments[headers->segment_count - 1];
    if (size < last->rva + last->file_size || size > headers->size + PS_PAGE_BYTES ||
        size % PS_PAGE_BYTES != 0)
        return false;
    const size_t entry_size = headers->bits == 64 ? 64 : 40;
    uint8_t bytes[128] = {0};
    const uint8_t zeros[64] = {0};
    struct ps_cursor cursor =
        ps_cursor_of(bytes, file->read(file->handle, headers->bits == 64 ? 40 : 32, bytes, 8));
    const uint64_t table = ps_cursor_word(&cursor, headers->bits);
    const bool has_sections = file->read(file->handle, table, bytes, 2 * entry_size) == 2 * entry_size &&
                              memcmp(bytes, zeros, entry_size) == 0 &&
                              memcmp(bytes + entry_size, zeros, 8) != 0;
    return !has_sections;
}

void ps_image_detect_raw_dump(struct ps_image *image)
{
    const struct ps_byte_source file = ps_image_source(image);
    struct ps_headers headers;
    char trailer[PS_DUMP_TRAILER_BYTES];
    if (!ps_headers_read(&headers, &file) || ps_dump_trailer_read(&file, image->file->size, trailer))
        return;
    bool layouts_differ = false;
    for (size_t i = 0; i < headers.segment_count; i++)
        layouts_differ |= headers.segments[i].file_offset != headers.segments[i].rva &&
                          (headers.segments[i].file_size > 0 || headers.segments[i].is_code);
    image->is_raw_dump =
        layouts_differ && (headers.is_pe ? is_raw_pe : is_raw_elf)(&file, &headers, image->file->size);
    image->file->raw_base = headers.base;
}

void ps_image_read_trailer(struct ps_image *image)
{
    const struct ps_byte_source file = ps_image_source(image);
    char trailer[PS_DUMP_TRAILER_BYTES];
    uint64_t size = 0;
    if (!ps_dump_trailer_read(&file, image->file->size, trailer))
        return;
    image->dump_of = ps_text_copy(ps_text_of(trailer));
    if (!ps_text_hex(ps_identity_value(trailer, "size"), &size) || size >= image->size)
        return;
    // The rebuilt imports lie past the end of the module, where the process may have had another.
    image->size = size;
    while (image->section_count > 0 && image->sections[image->section_count - 1].va - image->base >= size)
        image->section_count--;
    if (image->section_count == 0)
        return;
    struct ps_section *last = &image->sections[image->section_count - 1];
    last->memory_size = PS_MIN(last->memory_size, image->base + size - last->va);
    last->size = PS_MIN(last->size, last->memory_size);
}
