// Reading what a PE image says of its functions: exports, COFF symbols, unwind records and relocations.
#include "eh_frame.h"
#include "format.h"
#include "pdata.h"

#include "profstream/base/alloc.h"

enum {
    MAX_EXPORTS = 65536, // an ordinal has 16 bits
    MAX_TLS_CALLBACKS = 256,
    TYPE_MASK = 0x30,
    TYPE_FUNCTION = 0x20,
    CLASS_EXTERNAL = 2,
    CLASS_STATIC = 3,
    RELOCATION_32 = 3,
    RELOCATION_64 = 10,
};

static struct ps_cursor read_directory(const struct ps_image *image, size_t index, size_t limit,
                                       struct ps_buffer *scratch)
{
    const struct ps_pe_directory *directory = &image->file->pe.directories[index];
    return ps_image_read(image, image->base + directory->rva,
                         directory->rva ? PS_MIN(directory->size, limit) : 0, scratch);
}

static void add_export(struct ps_image *image, struct ps_cursor addresses, uint32_t index, const char *name)
{
    const struct ps_pe_directory *directory = &image->file->pe.directories[PS_PE_EXPORTS];
    ps_cursor_seek(&addresses, (uint64_t)index * 4);
    const uint32_t rva = ps_cursor_u32(&addresses);
    // One that points into the directory is a forwarder's text.
    if (rva && rva - directory->rva >= directory->size)
        ps_image_add_symbol(image, image->base + rva, 0, ps_text_of(name), true);
}

// Reads the array whose RVA is next in `header`.
static struct ps_cursor read_export_array(const struct ps_image *image, struct ps_cursor *header,
                                          uint32_t count, size_t width, struct ps_buffer *scratch)
{
    return ps_image_read(image, image->base + ps_cursor_u32(header), PS_MIN(count, MAX_EXPORTS) * width,
                         scratch);
}

void ps_pe_read_exports(struct ps_image *image)
{
    struct ps_buffer scratch[4] = {0};
    struct ps_cursor header = read_directory(image, PS_PE_EXPORTS, 40, &scratch[0]);
    ps_cursor_seek(&header, 20);
    const uint32_t count = ps_cursor_u32(&header), name_count = ps_cursor_u32(&header);
    const struct ps_cursor addresses = read_export_array(image, &header, count, 4, &scratch[1]);
    struct ps_cursor names = read_export_array(image, &header, name_count, 4, &scratch[2]);
    struct ps_cursor ordinals = read_export_array(image, &header, name_count, 2, &scratch[3]);
    for (uint32_t i = 0; i < addresses.size / 4; i++)
        add_export(image, addresses, i, NULL);
    while (ps_cursor_left(&names) >= 4 && ps_cursor_left(&ordinals) >= 2) {
        const char *name =
            ps_image_own(image, ps_image_read_name(image, image->base + ps_cursor_u32(&names)));
        add_export(image, addresses, ps_cursor_u16(&ordinals), name);
    }
    for (size_t i = 0; i < PS_COUNT(scratch); i++)
        ps_buffer_free(&scratch[i]);
}

struct coff {
    struct ps_cursor symbols, strings, sections;
};

static struct ps_text coff_name(struct ps_image *image, const struct coff *coff, struct ps_cursor field)
{
    struct ps_text name = {(const char *)field.bytes, strnlen((const char *)field.bytes, field.size)};
    if (ps_cursor_u32(&field) == 0)
        name = ps_image_name_in(image, coff->strings, ps_cursor_u32(&field));
    if (image->bits == 32)
        ps_text_skip(&name, "_");
    return ps_text_of(ps_image_afford_name(image, 0) ? ps_image_own(image, ps_text_copy(name)) : NULL);
}

static void read_coff_symbol(struct ps_image *image, struct coff *coff)
{
    struct ps_cursor *cursor = &coff->symbols, section = coff->sections;
    const struct ps_cursor name = ps_cursor_of(ps_cursor_take(cursor, 8), 8);
    const uint32_t offset = ps_cursor_u32(cursor);
    const uint16_t number = ps_cursor_u16(cursor), type = ps_cursor_u16(cursor);
    const uint8_t storage = ps_cursor_u8(cursor);
    ps_cursor_take(cursor, (uint64_t)ps_cursor_u8(cursor) * PS_COFF_SYMBOL_BYTES);
    // Sections count from 1, and their header has the RVA at 12.
    ps_cursor_seek(&section, (uint64_t)(uint16_t)(number - 1) * PS_PE_SECTION_BYTES + 12);
    const uint64_t va = image->base + ps_cursor_u32(&section) + offset;
    if (name.bytes && !section.failed && (type & TYPE_MASK) == TYPE_FUNCTION &&
        (storage == CLASS_EXTERNAL || storage == CLASS_STATIC))
        ps_image_add_symbol(image, va, 0, coff_name(image, coff, name), false);
}

static void read_coff_symbols(struct ps_image *image)
{
    const struct ps_headers *headers = &image->file->pe;
    const uint64_t size = (uint64_t)headers->symbol_count * PS_COFF_SYMBOL_BYTES;
    const uint64_t strings_offset = headers->symbols_offset + size;
    struct ps_buffer scratch[3] = {0};
    struct ps_cursor length = ps_image_read_file(image, strings_offset, 4, &scratch[0]);
    const uint32_t strings_size = ps_cursor_u32(&length);
    // A dump keeps the header's pointer, but not the table.
    if (headers->symbols_offset && strings_size >= 4 && strings_offset + strings_size <= image->file->size) {
        struct coff coff = {ps_image_read_file(image, headers->symbols_offset, (size_t)size, &scratch[0]),
                            ps_image_read_file(image, strings_offset, strings_size, &scratch[1]),
                            ps_image_read_file(image, headers->sections_offset,
                                               (size_t)headers->section_count * PS_PE_SECTION_BYTES,
                                               &scratch[2])};
        while (ps_cursor_left(&coff.symbols) >= PS_COFF_SYMBOL_BYTES)
            read_coff_symbol(image, &coff);
    }
    for (size_t i = 0; i < PS_COUNT(scratch); i++)
        ps_buffer_free(&scratch[i]);
}

static void read_relocations(struct ps_image *image)
{
    struct ps_buffer scratch = {0};
    struct ps_cursor cursor = read_directory(image, PS_PE_RELOCATIONS, UINT32_MAX, &scratch);
    while (ps_cursor_left(&cursor) > 0) {
        const uint64_t page = image->base + ps_cursor_u32(&cursor);
        const uint32_t size = ps_cursor_u32(&cursor) - 8;
        const uint8_t *entries = ps_cursor_take(&cursor, size);
        for (struct ps_cursor block = ps_cursor_of(entries, size); entries && ps_cursor_left(&block) >= 2;) {
            const uint16_t entry = ps_cursor_u16(&block);
            if (entry >> 12 == (image->bits == 64 ? RELOCATION_64 : RELOCATION_32))
                ps_image_add_pointer_at(image, page + (entry & 0xfff));
        }
    }
    ps_buffer_free(&scratch);
}

static void read_tls_callbacks(struct ps_image *image)
{
    const uint64_t width = image->bits / 8;
    struct ps_buffer scratch = {0};
    struct ps_cursor cursor = read_directory(image, PS_PE_TLS, 32, &scratch);
    ps_cursor_seek(&cursor, 3 * width);
    const uint64_t callbacks = ps_cursor_word(&cursor, image->bits);
    for (uint64_t i = 0; i < MAX_TLS_CALLBACKS; i++)
        if (!ps_image_add_pointer_at(image, callbacks + i * width))
            break;
    ps_buffer_free(&scratch);
}

void ps_pe_read_tables(struct ps_image *image)
{
    read_coff_symbols(image);
    ps_pdata_index(image);
    // Stripping cuts the section's name to eight bytes.
    for (size_t i = 0; image->record_count == 0 && i < image->section_count; i++)
        if (strcmp(image->sections[i].name, ".eh_frame") == 0 ||
            strcmp(image->sections[i].name, ".eh_fram") == 0)
            ps_eh_frame_index(image, image->sections[i].va);
}

void ps_pe_read_pointers(struct ps_image *image)
{
    read_relocations(image);
    read_tls_callbacks(image);
}
