// Making an image of a PE32 or PE32+ file: its sections and its imports.
#include "format.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>

enum { MACHINE_I386 = 0x14c, MACHINE_AMD64 = 0x8664, MAX_IMPORTED_MODULES = 4096 };

struct pe {
    struct ps_image *image;
    struct ps_buffer scratch;
    struct ps_headers *headers;
};

static bool fail_cut_short(const struct pe *pe, struct ps_error *error)
{
    return ps_fail(error, "byte %" PRIu64 ": the file ends inside its PE headers; it is cut short or damaged",
                   pe->image->file->size);
}

static bool read_headers(struct pe *pe, struct ps_error *error)
{
    struct ps_image *image = pe->image;
    struct ps_headers *headers = pe->headers;
    const struct ps_byte_source source = ps_image_source(image);
    const enum ps_pe_fault fault = ps_pe_headers_read(headers, &source);
    if (fault == PS_PE_CUT_SHORT)
        return fail_cut_short(pe, error);
    if (fault == PS_PE_NO_SIGNATURE)
        return ps_fail(error, "byte %" PRIu32 ": no PE signature; DOS and 16-bit programs cannot be read",
                       headers->signature_offset);
    if (headers->machine != MACHINE_I386 && headers->machine != MACHINE_AMD64)
        return ps_fail(error, "built for machine 0x%x; only x86 and x86-64 can be read", headers->machine);
    if (fault == PS_PE_UNKNOWN_MAGIC)
        return ps_fail(error, "byte %" PRIu64 ": the magic 0x%x is neither PE32 nor PE32+",
                       headers->optional_offset, headers->magic);
    image->bits = headers->bits;
    image->base = headers->base;
    image->size = headers->size;
    image->entry = headers->entry_rva ? headers->base + headers->entry_rva : 0;
    image->is_library = headers->is_library;
    // The symbols are not loaded.
    if (image->is_raw_dump)
        headers->symbols_offset = headers->symbol_count = 0;
    return true;
}

// A name of more than eight bytes is `/` and its offset among the strings that follow the COFF symbols.
static void expand_name(const struct ps_image *image, struct ps_section *section)
{
    const struct ps_headers *headers = &image->file->pe;
    struct ps_text digits = {section->name, strlen(section->name)};
    uint64_t offset = 0;
    if (!headers->symbols_offset || !ps_text_skip(&digits, "/") || !ps_text_decimal(digits, &offset))
        return;
    offset += headers->symbols_offset + (uint64_t)headers->symbol_count * PS_COFF_SYMBOL_BYTES;
    struct ps_buffer scratch = {0};
    struct ps_cursor cursor = ps_image_read_file(image, offset, sizeof section->name, &scratch);
    const struct ps_text name = ps_cursor_string(&cursor, sizeof section->name - 1);
    if (name.length > 0)
        memcpy(section->name, name.bytes, name.length + 1);
    ps_buffer_free(&scratch);
}

static struct ps_section parse_section(const struct ps_image *image, struct ps_cursor *cursor)
{
    const struct ps_pe_section entry = ps_pe_section_parse(&image->file->pe, cursor);
    struct ps_section section = {
        .va = image->base + entry.segment.rva,
        .memory_size = entry.segment.memory_size,
        .size = entry.segment.file_size,
        .file_offset = entry.segment.file_offset,
        .is_code = entry.flags & PS_PE_SECTION_HAS_CODE,
        .is_executable = entry.segment.is_code,
    };
    memcpy(section.name, entry.name, sizeof entry.name);
    expand_name(image, &section);
    if (image->is_raw_dump) {
        section.file_offset = PS_MIN(section.va - image->base, image->file->size);
        section.size = PS_MIN(section.memory_size, image->file->size - section.file_offset);
    }
    section.is_metadata = entry.flags & PS_PE_SECTION_IS_DISCARDABLE || strcmp(section.name, ".rsrc") == 0 ||
                          strcmp(section.name, ".pdata") == 0 || strcmp(section.name, ".edata") == 0;
    return section;
}

static bool read_sections(struct pe *pe, struct ps_error *error)
{
    struct ps_cursor cursor =
        ps_image_read_file(pe->image, pe->headers->sections_offset,
                           (size_t)pe->headers->section_count * PS_PE_SECTION_BYTES, &pe->scratch);
    for (uint32_t i = 0; i < pe->headers->section_count; i++) {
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
    const uint64_t va = pe->image->base + pe->headers->directories[directory].rva + index * count * 4;
    struct ps_cursor cursor = ps_image_read(pe->image, va, count * 4, &pe->scratch);
    uint32_t any = 0;
    for (size_t i = 0; i < count; i++)
        any |= words[i] = ps_cursor_u32(&cursor);
    return any && !cursor.failed && pe->headers->directories[directory].rva && index < MAX_IMPORTED_MODULES;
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
    struct pe pe = {.image = image, .headers = &image->file->pe};
    image->format = PS_IMAGE_PE;
    const bool ok = read_headers(&pe, error) && read_sections(&pe, error);
    if (ok)
        read_imports(&pe);
    ps_buffer_free(&pe.scratch);
    return ok;
}
