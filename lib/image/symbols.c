// An image's symbols and pointers, whatever its format.
#include "format.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"

bool ps_image_afford_name(struct ps_image *image, size_t length)
{
    image->file->name_bytes += length;
    return image->file->name_bytes <= 4 * image->file->size;
}

struct ps_text ps_image_name_in(struct ps_image *image, struct ps_cursor strings, uint64_t offset)
{
    if (!ps_image_afford_name(image, 0))
        return (struct ps_text){0};
    ps_cursor_seek(&strings, offset);
    const size_t left = ps_cursor_left(&strings);
    const struct ps_text name = ps_cursor_string(&strings, PS_MAX_NAME_BYTES);
    // A name that is taken is counted then; one without an end has cost as much.
    if (strings.failed)
        ps_image_afford_name(image, PS_MIN(left, PS_MAX_NAME_BYTES));
    return name;
}

void ps_image_add_symbol(struct ps_image *image, uint64_t va, uint64_t size, struct ps_text name,
                         bool is_exported)
{
    const bool is_named = name.length > 0 && ps_image_afford_name(image, name.length);
    const struct ps_section *section = ps_image_section_at(image, va);
    if (!section || !section->is_executable || image->symbol_count == PS_MAX_FUNCTIONS)
        return;
    image->symbols = ps_grow(image->symbols, &image->file->symbol_capacity, image->symbol_count + 1,
                             sizeof *image->symbols);
    image->symbols[image->symbol_count++] =
        (struct ps_symbol){va, size <= section->va + section->size - va ? size : 0,
                           is_named ? ps_text_copy(name) : NULL, is_exported};
}

void ps_image_add_pointer(struct ps_image *image, uint64_t target)
{
    // A file has room for no more, though its relocations may name one place many times.
    if (!ps_image_is_code(image, target) || image->pointer_count >= image->file->size / 4)
        return;
    image->pointers = ps_grow(image->pointers, &image->file->pointer_capacity, image->pointer_count + 1,
                              sizeof *image->pointers);
    image->pointers[image->pointer_count++] = target;
}

bool ps_image_add_pointer_at(struct ps_image *image, uint64_t va)
{
    struct ps_cursor cursor = ps_image_read_near(image, va, sizeof(uint64_t));
    const uint64_t target = ps_cursor_word(&cursor, image->bits);
    if (cursor.failed || !target)
        return false;
    ps_image_add_pointer(image, target);
    return true;
}

// Lower is better. Programmers write `read` and `NtClose`, not their aliases `__libc_read` and `ZwClose`.
static size_t oddness(const struct ps_symbol *symbol)
{
    if (!symbol->name)
        return SIZE_MAX;
    const size_t underscores = strspn(symbol->name, "_");
    return (symbol->is_exported ? 0U : 8U) + PS_MIN(underscores, 3) * 2 +
           (strncmp(symbol->name, "Zw", 2) == 0);
}

static int compare_symbols(const void *left, const void *right)
{
    const struct ps_symbol *a = left, *b = right;
    if (a->va != b->va)
        return PS_COMPARE(a->va, b->va);
    if (oddness(a) != oddness(b))
        return PS_COMPARE(oddness(a), oddness(b));
    const struct ps_text first = ps_text_of(a->name), second = ps_text_of(b->name);
    if (first.length != second.length)
        return PS_COMPARE(first.length, second.length);
    const int order = ps_text_compare(first, second);
    return order ? order : PS_COMPARE(b->size, a->size);
}

void ps_image_sort_symbols(struct ps_image *image)
{
    ps_sort(image->symbols, image->symbol_count, sizeof *image->symbols, compare_symbols);
}

// GCC puts the prologue that hooks overwrite before the start of a function's unwind record, as in many of
// Wine's 32-bit functions. The record is of the function that starts there.
static void include_hook_prologues(const struct ps_image *image)
{
    static const uint8_t prologue[] = {0x8b, 0xff, 0x55, 0x8b, 0xec};
    struct ps_buffer scratch = {0};
    for (size_t i = 1; i < image->symbol_count; i++) {
        struct ps_symbol *record = &image->symbols[i];
        if (record->name || !record->size || record->va - record[-1].va != sizeof prologue)
            continue;
        const struct ps_cursor code = ps_image_read(image, record[-1].va, sizeof prologue, &scratch);
        if (code.size == sizeof prologue && memcmp(code.bytes, prologue, sizeof prologue) == 0) {
            record->va -= sizeof prologue;
            record->size += sizeof prologue;
        }
    }
    ps_buffer_free(&scratch);
}

void ps_image_read_exports(const struct ps_image *image)
{
    (image->format == PS_IMAGE_PE ? ps_pe_read_exports : ps_elf_read_exports)(image->file->owner);
}

void ps_image_read_tables(const struct ps_image *image)
{
    struct ps_image_file *file = image->file;
    if (file->has_tables)
        return;
    file->has_tables = true;
    (image->format == PS_IMAGE_PE ? ps_pe_read_tables : ps_elf_read_tables)(file->owner);
    ps_image_sort_symbols(file->owner);
    include_hook_prologues(image);
    ps_buffer_free(&file->window);
}
