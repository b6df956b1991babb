// Reading the headers, sections and imports of a PE32 or PE32+ image.
#include "format.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>

enum {
    NEW_HEADER_POINTER = 0x3c,
    SIGNATURE = 0x4550, // "PE\0\0"
    FILE_HEADER_BYTES = 24,
    MACHINE_I386 = 0x14c,
    MACHINE_AMD64 = 0x8664,
    MAGIC_PE32 = 0x10b,
    MAGIC_PE32_PLUS = 0x20b,
    FILE_IS_DLL = 0x2000,
    SECTION_HAS_CODE = 0x20,
    SECTION_IS_DISCARDABLE = 0x2000000,
    SECTION_EXECUTES = 0x20000000,
    MAX_IMPORTED_MODULES = 4096,
};

struct pe {
    struct ps_image *image;
    struct ps_buffer scratch;
    uint64_t optional_offset;
    uint16_t optional_size;
    struct ps_pe_tables *tables;
};

static bool fail_cut_short(const struct pe *pe, struct ps_error *error)
{
    return ps_fail(error, "byte %" PRIu64 ": the file ends inside its PE headers; it is cut short or damaged",
                   pe->image->file->size);
}

static bool read_file_header(struct pe *pe, struct ps_error *error)
{
    struct ps_cursor cursor = ps_image_read_file(pe->image, NEW_HEADER_POINTER, 4, &pe->scratch);
    const uint32_t offset = ps_cursor_u32(&cursor);
    if (!cursor.failed)
        cursor = ps_image_read_file(pe->image, offset, FILE_HEADER_BYTES, &pe->scratch);
    const uint32_t signature = ps_cursor_u32(&cursor);
    const uint16_t machine = ps_cursor_u16(&cursor);
    pe->tables->section_count = ps_cursor_u16(&cursor);
    ps_cursor_seek(&cursor, 12);
    pe->tables->symbols_offset = ps_cursor_u32(&cursor);
    pe->tables->symbol_count = ps_cursor_u32(&cursor);
    // The symbols are not loaded.
    if (pe->image->is_raw_dump)
        pe->tables->symbols_offset = pe->tables->symbol_count = 0;
    pe->optional_offset = (uint64_t)offset + FILE_HEADER_BYTES;
    pe->optional_size = ps_cursor_u16(&cursor);
    pe->image->is_library = ps_cursor_u16(&cursor) & FILE_IS_DLL;
    if (cursor.failed)
        return fail_cut_short(pe, error);
    if (signature != SIGNATURE)
        return ps_fail(error, "byte %" PRIu32 ": no PE signature; DOS and 16-bit programs cannot be read",
                       offset);
    return machine == MACHINE_I386 || machine == MACHINE_AMD64 ||
           ps_fail(error, "built for machine 0x%x; only x86 and x86-64 can be read", machine);
}

static bool read_optional_header(struct pe *pe, struct ps_error *error)
{
    struct ps_image *image = pe->image;
    struct ps_cursor cursor = ps_image_read_file(image, pe->optional_offset, pe->optional_size, &pe->scratch);
    const uint16_t magic = ps_cursor_u16(&cursor);
    image->bits = magic == MAGIC_PE32_PLUS ? 64 : 32;
    ps_cursor_seek(&cursor, 16);
    const uint32_t entry = ps_cursor_u32(&cursor);
    ps_cursor_seek(&cursor, image->bits == 64 ? 24 : 28);
    image->base = ps_cursor_word(&cursor, image->bits);
    image->entry = entry ? image->base + entry : 0;
    ps_cursor_seek(&cursor, 56);
    image->size = ps_cursor_u32(&cursor);
    ps_cursor_seek(&cursor, image->bits == 64 ? 108 : 92);
    const uint32_t directory_count = ps_cursor_u32(&cursor);
    if (cursor.failed)
        return fail_cut_short(pe, error);
    for (uint32_t i = 0; i < PS_MIN(directory_count, PS_PE_DIRECTORY_COUNT); i++) {
        pe->tables->directories[i].rva = ps_cursor_u32(&cursor);
        pe->tables->directories[i].size = ps_cursor_u32(&cursor);
    }
    return magic == MAGIC_PE32 || magic == MAGIC_PE32_PLUS ||
           ps_fail(error, "byte %" PRIu64 ": the magic 0x%x is neither PE32 nor PE32+", pe->optional_offset,
                   magic);
}

// A name of more than eight bytes is `/` and its offset among the strings that follow the COFF symbols.
static void expand_name(const struct ps_image *image, struct ps_section *section)
{
    const struct ps_pe_tables *tables = &image->file->pe;
    struct ps_text digits = {section->name, strlen(section->name)};
    uint64_t offset = 0;
    if (!tables->symbols_offset || !ps_text_skip(&digits, "/") || !ps_text_decimal(digits, &offset))
        return;
    offset += tables->symbols_offset + (uint64_t)tables->symbol_count * PS_COFF_SYMBOL_BYTES;
    struct ps_buffer scratch = {0};
    struct ps_cursor cursor = ps_image_read_file(image, offset, sizeof section->name, &scratch);
    const struct ps_text name = ps_cursor_string(&cursor, sizeof section->name - 1);
    if (name.length > 0)
        memcpy(section->name, name.bytes, name.length + 1);
    ps_buffer_free(&scratch);
}

static struct ps_section parse_section(const struct ps_image *image, struct ps_cursor *cursor)
{
    struct ps_section section = {0};
    for (size_t i = 0; i < 8; i++)
        section.name[i] = (char)ps_cursor_u8(cursor);
    expand_name(image, &section);
    section.memory_size = ps_cursor_u32(cursor);
    section.va = image->base + ps_cursor_u32(cursor);
    const uint32_t raw_size = ps_cursor_u32(cursor);
    section.file_offset = ps_cursor_u32(cursor);
    ps_cursor_take(cursor, 12);
    const uint32_t flags = ps_cursor_u32(cursor);
    // Watcom's linker leaves VirtualSize 0, and the loader then goes by the raw size.
    if (section.memory_size == 0)
        section.memory_size = raw_size;
    section.size = section.file_offset ? PS_MIN(section.memory_size, raw_size) : 0;
    if (image->is_raw_dump) {
        section.file_offset = PS_MIN(section.va - image->base, image->file->size);
        section.size = PS_MIN(section.memory_size, image->file->size - section.file_offset);
    }
    section.is_code = flags & SECTION_HAS_CODE;
    section.is_metadata = flags & SECTION_IS_DISCARDABLE || strcmp(section.name, ".rsrc") == 0 ||
                          strcmp(section.name, ".pdata") == 0 || strcmp(section.name, ".edata") == 0;
    section.is_executable = flags & (SECTION_HAS_CODE | SECTION_EXECUTES);
    return section;
}

static bool read_sections(struct pe *pe, struct ps_error *error)
{
    pe->tables->sections_offset = pe->optional_offset + pe->optional_size;
    struct ps_cursor cursor =
        ps_image_read_file(pe->image, pe->tables->sections_offset,
                           (size_t)pe->tables->section_count * PS_PE_SECTION_BYTES, &pe->scratch);
    for (uint32_t i = 0; i < pe->tables->section_count; i++) {
        const struct ps_section section = parse_section(pe->image, &cursor);
        if (cursor.failed)
            return fail_cut_short(pe, error);
        if (!ps_image_add_section(pe->image, &section, error))
            return false;
    }
    return ps_image_seal_sections(pe->image, error);
}

// `names` runs beside `slots`. In a dump it may be the slots themselves, which then hold addresses.
static void read_module_imports(struct pe *pe, uint64_t module_name, uint64_t names, uint64_t slots,
                                uint64_t base)
{
    struct ps_image *image = pe->image;
    char *module = ps_image_read_name(image, module_name);
    for (uint64_t at = 0; module; at += image->bits / 8) {
        struct ps_cursor cursor = ps_image_read(image, names + at, 8, &pe->scratch);
        const uint64_t entry = ps_cursor_word(&cursor, image->bits);
        // A name follows a two-byte hint. An ordinal has the top bit set.
        char *name = entry && entry < UINT32_C(1) << 31 ? ps_image_read_name(image, base + entry + 2) : NULL;
        const bool added = entry && ps_image_add_import(image, slots + at, module, name);
        free(name);
        if (!added)
            break;
    }
    free(module);
}

// Reads a descriptor of `count` words from a directory. Returns false at the one that ends the table.
static bool read_descriptor(struct pe *pe, size_t directory, uint32_t index, uint32_t *words, size_t count)
{
    const uint64_t va = pe->image->base + pe->tables->directories[directory].rva + index * count * 4;
    struct ps_cursor cursor = ps_image_read(pe->image, va, count * 4, &pe->scratch);
    uint32_t any = 0;
    for (size_t i = 0; i < count; i++)
        any |= words[i] = ps_cursor_u32(&cursor);
    return any && !cursor.failed && pe->tables->directories[directory].rva && index < MAX_IMPORTED_MODULES;
}

// Dumps and packers wreck these tables, so what cannot be read is passed over.
static void read_imports(struct pe *pe)
{
    const uint64_t base = pe->image->base;
    uint32_t words[8];
    for (uint32_t i = 0; read_descriptor(pe, PS_PE_IMPORTS, i, words, 5); i++)
        read_module_imports(pe, base + words[3], base + (words[0] ? words[0] : words[4]), base + words[4],
                            base);
    for (uint32_t i = 0; read_descriptor(pe, PS_PE_DELAY_IMPORTS, i, words, 8); i++) {
        // Visual C++ 6 wrote addresses here; later linkers write RVAs, and set attribute 1.
        const uint64_t origin = words[0] & 1 ? base : 0;
        read_module_imports(pe, origin + words[1], origin + words[4], origin + words[3], origin);
    }
}

bool ps_pe_read(struct ps_image *image, struct ps_error *error)
{
    struct pe pe = {.image = image, .tables = &image->file->pe};
    image->format = PS_IMAGE_PE;
    const bool ok =
        read_file_header(&pe, error) && read_optional_header(&pe, error) && read_sections(&pe, error);
    if (ok)
        read_imports(&pe);
    ps_buffer_free(&pe.scratch);
    return ok;
}
