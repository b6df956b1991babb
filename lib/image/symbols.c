// An image's imports, symbols and pointers, whatever its format.
#include "format.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"
#include "profstream/base/radix.h"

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

char *ps_image_own(struct ps_image *image, char *strings)
{
    struct ps_image_file *file = image->file;
    file->strings = ps_grow(file->strings, &file->string_capacity, file->string_count + 1, sizeof strings);
    return file->strings[file->string_count++] = strings;
}

bool ps_image_add_import(struct ps_image *image, uint64_t slot, const char *module, const char *name)
{
    if (image->import_count == PS_MAX_IMPORTS ||
        !ps_image_afford_name(image, ps_text_of(module).length + ps_text_of(name).length))
        return false;
    image->imports = ps_grow(image->imports, &image->file->import_capacity, image->import_count + 1,
                             sizeof *image->imports);
    image->imports[image->import_count++] = (struct ps_import){
        slot, module ? ps_text_copy(ps_text_of(module)) : NULL, name ? ps_text_copy(ps_text_of(name)) : NULL};
    return true;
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
        (struct ps_symbol){va, is_named ? name.bytes : NULL,
                           size <= section->va + section->size - va ? (uint32_t)size : 0, is_exported};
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
    struct ps_cursor cursor = ps_image_read_near(image, va, sizeof(uint64_t), &image->file->window);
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
    if (oddness(a) != oddness(b))
        return PS_COMPARE(oddness(a), oddness(b));
    const struct ps_text first = ps_text_of(a->name), second = ps_text_of(b->name);
    if (first.length != second.length)
        return PS_COMPARE(first.length, second.length);
    const int order = ps_text_compare(first, second);
    return order ? order : PS_COMPARE(b->size, a->size);
}

static bool read_address(const void *symbol, size_t index, uint64_t *part)
{
    (void)index;
    *part = ((const struct ps_symbol *)symbol)->va;
    return false;
}

void ps_image_sort_symbols(struct ps_image *image)
{
    struct ps_symbol *symbols = image->symbols;
    ps_radix_sort(symbols, image->symbol_count, sizeof *symbols, read_address);
    for (size_t first = 0, end = 0; first < image->symbol_count; first = end) {
        while (end < image->symbol_count && symbols[end].va == symbols[first].va)
            end++;
        if (end - first > 1)
            ps_sort(symbols + first, end - first, sizeof *symbols, compare_symbols);
    }
}
