// Adding functions, and finding what their addresses count from, as every list format does.
#include "profstream/symbols/formats/reader.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>

bool ps_has_digit(struct ps_text word)
{
    for (size_t i = 0; i < word.length; i++)
        if (word.bytes[i] >= '0' && word.bytes[i] <= '9')
            return true;
    return false;
}

bool ps_is_address(struct ps_text word)
{
    uint64_t value = 0;
    return ps_text_address(word, &value) ||
           (word.length >= 5 && ps_text_hex(word, &value) && ps_has_digit(word));
}

struct ps_function *ps_reader_add(struct ps_reader *reader, bool is_label, uint64_t start, uint64_t size,
                                  struct ps_text name)
{
    // A name that only repeats the address must not hide a symbol's or an import's. --describe may have added
    // to it.
    struct ps_text digits = name = ps_text_trim(name);
    uint64_t named = 0;
    if (ps_text_skip(&digits, "FUN_")) {
        const struct ps_text word = ps_text_word(&digits);
        if (word.length >= 8 && ps_text_hex(word, &named) && named == start &&
            (digits.length == 0 || ps_text_starts(digits, " (")))
            name.length = 0;
    }
    struct ps_list *list = reader->list;
    return ps_functions_add(is_label ? &list->labels : &list->functions, start, size, name, reader->error);
}

bool ps_reader_need_origin(struct ps_reader *reader, const char *what, const char *base)
{
    if (reader->origin->image || reader->origin->has_base)
        return true;
    return ps_fail_placed(reader->error,
                          "%s: holds %s, not addresses; give the image with --image, or %s with --base",
                          reader->input->name, what, base);
}

uint64_t ps_reader_base(const struct ps_reader *reader)
{
    return reader->origin->image ? reader->origin->image->base : reader->origin->base;
}

bool ps_reader_need_base(struct ps_reader *reader)
{
    return ps_reader_need_origin(reader, "RVAs", "its base address, such as 0x400000 or 0,");
}

bool ps_reader_need_sections(struct ps_reader *reader)
{
    return ps_reader_need_origin(reader, "offsets in sections",
                                 "the address of its first section, such as 0x401000,");
}

bool ps_reader_section(const struct ps_reader *reader, uint64_t number, uint64_t *va)
{
    const struct ps_image *image = reader->origin->image;
    if (number > (image ? image->section_count : 1))
        return false;
    *va = image ? image->sections[number - 1].va : reader->origin->base;
    return true;
}

bool ps_reader_span(struct ps_reader *reader, uint64_t start, uint64_t end, uint64_t *size)
{
    if (end < start)
        return ps_fail(reader->error, "the end %" PRIx64 " is before the start %" PRIx64, end, start);
    *size = end - start;
    return true;
}

static bool has_name(const struct ps_function *label, const void *unused)
{
    (void)unused;
    return label->name != NULL;
}

bool ps_reader_join_names(struct ps_reader *reader)
{
    struct ps_list *list = reader->list;
    if (list->functions.count == 0)
        return true;
    ps_functions_sort(&list->functions);
    for (size_t i = 0; i < list->labels.count; i++) {
        struct ps_function *label = &list->labels.items[i];
        struct ps_function *function = ps_functions_starting(&list->functions, label->start);
        if (!function)
            continue;
        if (function->name)
            free(label->name);
        else
            function->name = label->name;
        label->name = NULL;
    }
    ps_functions_keep(&list->labels, has_name, NULL);
    if (reader->origin->image)
        return true;
    if (list->labels.count > 0)
        ps_warn(reader->error,
                "%s: %zu names start no listed function, and are left out; --image tells which are code",
                list->name, list->labels.count);
    ps_functions_free(&list->labels);
    return true;
}
