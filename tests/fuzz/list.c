// Fuzzes the reader of the list format that FUZZ_VARIANT names. What it reads must survive writing and
// reading.
#include "fuzz.h"

#include "profstream/symbols/formats/reader.h"

#include <inttypes.h>

// Keeps the fuzzer from straying into the other formats.
static bool is_chosen_format(struct ps_text bytes, const struct ps_list_origin *origin)
{
    const struct ps_list_format *const *chosen = ps_list_formats;
    while (*chosen && !ps_text_is(ps_text_of(getenv("FUZZ_VARIANT")), (*chosen)->id))
        chosen++;
    REQUIRE(*chosen);
    struct ps_input input;
    ps_input_open_memory(&input, "list", bytes);
    const bool is_chosen = ps_format_recognise(&input, origin, &(struct ps_error){0}) == *chosen;
    ps_input_close(&input);
    return is_chosen;
}

static struct ps_functions read_list(struct ps_text bytes, const struct ps_list_origin *origin, bool force)
{
    struct ps_input input;
    struct ps_error error = {0};
    struct ps_list list = {0};
    struct ps_functions table = {0};
    ps_input_open_memory(&input, "list", bytes);
    if (fuzz_explained(ps_list_read(&list, &input, origin, &error), &error) && origin->image &&
        list.functions.count + list.labels.count > 0)
        fuzz_explained(ps_list_fit(&list, origin, force, &error), &error);
    REQUIRE(ps_list_take(&list, &table, &error));
    fuzz_check_functions(&table);
    ps_list_free(&list);
    ps_input_close(&input);
    return table;
}

static void check_written(const struct ps_functions *table)
{
    struct ps_output output = fuzz_output();
    REQUIRE(ps_list_write(table, &output, &(struct ps_error){0}));
    // A row such as `401000 10 T f` is also nm's. Repeats that only a plain list can have tip the balance.
    for (size_t i = 0; i < (PS_VOTE_SURE_ROW / PS_VOTE_ROW + 1) * table->count; i++)
        ps_buffer_format(&output.buffer, "%" PRIx64 " 0\n", table->items[0].start);
    struct ps_buffer text = fuzz_output_close(&output);
    struct ps_functions again =
        read_list(ps_buffer_text(&text), &(struct ps_list_origin){.sizes = PS_SIZES_HEX}, false);
    REQUIRE(again.count == table->count);
    for (size_t i = 0; i < table->count; i++)
        REQUIRE(again.items[i].start == table->items[i].start && again.items[i].size == table->items[i].size);
    ps_functions_free(&again);
    ps_buffer_free(&text);
}

void fuzz(struct ps_text bytes, unsigned knobs)
{
    static const struct ps_image *image;
    static const uint64_t bases[] = {0, 0x400000, 0x10000000, UINT64_MAX - 0xfff};
    static const unsigned radixes[] = {0, 8, 10, 16};
    static const char *const columns[] = {NULL, "name,-,address,size", "rva,end,name"};
    if (!image)
        image = ps_image_open("32/game.exe", &(struct ps_error){0});
    REQUIRE(image);
    struct ps_list_origin origin = {.image = fuzz_choose(&knobs, 2) ? NULL : image};
    origin.base = bases[fuzz_choose(&knobs, PS_COUNT(bases))];
    origin.has_base = origin.base != 0;
    const bool force = fuzz_choose(&knobs, 2);
    origin.sizes = (enum ps_sizes)fuzz_choose(&knobs, PS_SIZES_END + 1);
    origin.radix = radixes[fuzz_choose(&knobs, PS_COUNT(radixes))];
    origin.columns = columns[fuzz_choose(&knobs, PS_COUNT(columns))];
    if (!is_chosen_format(bytes, &origin))
        return;
    struct ps_functions table = read_list(bytes, &origin, force);
    check_written(&table);
    ps_functions_free(&table);
}
