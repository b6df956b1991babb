// Fuzzes the reader of the list format that FUZZ_VARIANT names. What it reads must survive writing and
// reading.
#include "fuzz.h"

#include "profstream/symbols/formats/reader.h"

#include <inttypes.h>

static const struct ps_list_format *chosen_format(void)
{
    static const struct {
        const char *variant;
        const struct ps_list_format *format;
    } formats[] = {{"ghidra", &ps_ghidra_table}, {"ida", &ps_ida_table}, {"ida-map", &ps_ida_map},
                   {"msvc", &ps_msvc_map},       {"nm", &ps_nm_list},    {"breakpad", &ps_breakpad_list},
                   {"plain", &ps_plain_list}};
    for (size_t i = 0; i < PS_COUNT(formats); i++)
        if (ps_text_is(ps_text_of(getenv("FUZZ_VARIANT")), formats[i].variant))
            return formats[i].format;
    fuzz_fail(__FILE__, __LINE__, "FUZZ_VARIANT names a format");
}

// Keeps the fuzzer from straying into the other formats.
static bool resembles(struct ps_text bytes, const struct ps_list_format *format)
{
    struct ps_row row = {0};
    bool found = false;
    for (struct ps_text line; !found && ps_text_split(&bytes, '\n', &line);)
        found = ps_text_trim(line).length > 0 && format->vote(&row, ps_text_trim(line)) != PS_VOTE_NONE;
    ps_row_free(&row);
    return found;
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
    for (size_t i = 0; i < 2 * table->count; i++)
        ps_buffer_format(&output.buffer, "%" PRIx64 " 0\n", table->items[0].start);
    struct ps_buffer text = fuzz_output_close(&output);
    struct ps_functions again = read_list(ps_buffer_text(&text), &(struct ps_list_origin){0}, false);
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
    if (!image)
        image = ps_image_open("32/game.exe", &(struct ps_error){0});
    REQUIRE(image);
    if (!resembles(bytes, chosen_format()))
        return;
    struct ps_list_origin origin = {.image = fuzz_choose(&knobs, 2) ? NULL : image};
    origin.base = bases[fuzz_choose(&knobs, PS_COUNT(bases))];
    origin.has_base = origin.base != 0;
    struct ps_functions table = read_list(bytes, &origin, fuzz_choose(&knobs, 2));
    check_written(&table);
    ps_functions_free(&table);
}
