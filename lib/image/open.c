// Reading an image in steps, each through the reader of its format.
#include "format.h"

#include "profstream/base/alloc.h"
#include "profstream/base/rank.h"

static bool read_format(struct ps_image *image, struct ps_error *error)
{
    struct ps_buffer scratch = {0};
    const struct ps_cursor cursor = ps_image_read_file(image, 0, 8, &scratch);
    const struct ps_text magic = {(const char *)cursor.bytes, cursor.size};
    bool ok = false;
    ps_image_detect_raw_dump(image);
    if (ps_text_starts(magic, "MZ"))
        ok = ps_pe_read(image, error);
    else if (ps_text_starts(magic, "\177ELF"))
        ok = ps_elf_read(image, error);
    else
        ps_fail(error, "not a program's image: %s",
                magic.length ? "it starts as neither a PE nor an ELF file does" : "it is empty");
    ps_buffer_free(&scratch);
    return ps_image_check(image, error) && ok;
}

static int compare_imports(const void *a, const void *b)
{
    return PS_COMPARE(((const struct ps_import *)a)->slot, ((const struct ps_import *)b)->slot);
}

struct ps_image *ps_image_open(const char *path, struct ps_error *error)
{
    struct ps_image *image = ps_image_open_file(path, error);
    if (!image)
        return NULL;
    if (!read_format(image, error)) {
        ps_error_place(error, "%s", path);
        ps_image_destroy(image);
        return NULL;
    }
    ps_image_read_trailer(image);
    ps_sort(image->imports, image->import_count, sizeof *image->imports, compare_imports);
    return image;
}

void ps_image_read_exports(const struct ps_image *image)
{
    (image->format == PS_IMAGE_PE ? ps_pe_read_exports : ps_elf_read_exports)(image->file->owner);
}

static int compare_records(const void *left, const void *right)
{
    const struct ps_unwind_record *a = left, *b = right;
    return a->rva != b->rva ? PS_COMPARE(a->rva, b->rva) : PS_COMPARE(a->place, b->place);
}

// An index that the linker made is in order already, unless it is damaged.
static void sort_records(struct ps_image *image)
{
    for (size_t i = 1; i < image->record_count; i++) {
        if (image->records[i - 1].rva > image->records[i].rva) {
            ps_sort(image->records, image->record_count, sizeof *image->records, compare_records);
            return;
        }
    }
}

// GCC puts the prologue that hooks overwrite before the start of a function's unwind record, as in many of
// Wine's 32-bit functions. The record is of the function that starts there.
static void include_hook_prologues(struct ps_image *image)
{
    static const uint8_t prologue[] = {0x8b, 0xff, 0x55, 0x8b, 0xec};
    for (size_t i = 0; image->bits == 32 && i < image->symbol_count; i++) {
        const uint64_t va = image->symbols[i].va, rva = va - image->base;
        const size_t next = PS_RANK(image->records, image->record_count, rva, rva);
        if (next == image->record_count || image->records[next].rva != rva + sizeof prologue)
            continue;
        const struct ps_cursor code = ps_image_read_near(image, va, sizeof prologue, &image->file->window);
        if (code.size == sizeof prologue && memcmp(code.bytes, prologue, sizeof prologue) == 0)
            image->records[next].rva = (uint32_t)rva;
    }
}

void ps_image_read_tables(const struct ps_image *image)
{
    struct ps_image_file *file = image->file;
    if (file->has_tables)
        return;
    file->has_tables = true;
    ps_image_read_exports(image);
    (image->format == PS_IMAGE_PE ? ps_pe_read_tables : ps_elf_read_tables)(file->owner);
    ps_image_sort_symbols(file->owner);
    sort_records(file->owner);
    include_hook_prologues(file->owner);
}

void ps_image_read_pointers(const struct ps_image *image)
{
    if (!image->file->has_pointers)
        (image->format == PS_IMAGE_PE ? ps_pe_read_pointers : ps_elf_read_pointers)(image->file->owner);
    image->file->has_pointers = true;
}
