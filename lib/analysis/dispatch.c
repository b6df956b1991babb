// Finding functions in tables of pointers.
#include "dispatch.h"

#include "profstream/base/alloc.h"

// A structure may mix a few numbers and strings with its callbacks, but after so many it is something else.
enum { MAX_ENTRIES = 1024, MAX_OTHER_WORDS = 8, WINDOW_BYTES = 64 << 10 };

struct search {
    const struct ps_code *code;
    const struct ps_functions *table;
    uint64_t *entries;
    struct ps_buffer scratch;
    struct ps_cursor window;
    uint64_t window_rva;
};

static int compare_rvas(const void *a, const void *b)
{
    return PS_COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static uint64_t word_at(struct search *search, uint64_t rva)
{
    const struct ps_image *image = search->code->image;
    if (rva < search->window_rva || rva + image->bits / 8 > search->window_rva + search->window.size) {
        search->window = ps_image_read(image, image->base + rva, WINDOW_BYTES, &search->scratch);
        search->window_rva = rva;
    }
    ps_cursor_seek(&search->window, rva - search->window_rva);
    return ps_cursor_word(&search->window, image->bits);
}

static void read_table(struct search *search, uint64_t rva, uint64_t end)
{
    const struct ps_image *image = search->code->image;
    uint32_t others = 0;
    for (uint32_t place = 0; place < MAX_ENTRIES && others < MAX_OTHER_WORDS && rva < end; place++) {
        const uint64_t word = word_at(search, rva);
        const bool is_pointer = ps_code_traits(search->code, word - image->base) & PS_TRAIT_POINTED;
        const struct ps_function *function = is_pointer ? ps_functions_starting(search->table, word) : NULL;
        if (function)
            search->entries[function - search->table->items] |= ps_entry_bit(place);
        others = function ? 0 : others + 1;
        rva += image->bits / 8;
    }
}

uint64_t *ps_dispatch_entries(const struct ps_code *code, const struct ps_functions *table)
{
    struct search search = {code, table, .entries = ps_alloc(table->count, sizeof(uint64_t))};
    const size_t count = code->mention_count;
    uint32_t *starts = ps_alloc(count, sizeof *starts);
    for (size_t i = 0; i < count; i++)
        starts[i] = code->mentions[i];
    ps_sort(starts, count, sizeof *starts, compare_rvas);
    for (size_t i = 0; i < count; i++)
        read_table(&search, starts[i], i + 1 < count ? starts[i + 1] : UINT32_MAX);
    free(starts);
    ps_buffer_free(&search.scratch);
    return search.entries;
}
