// Fuzzes the scan, discovery, the call graph and stack frames. The input's parts are the code at 0x401000,
// the data at 0x402000, and a list: pairs of 16-bit numbers, each an offset in the code and a size.
#include "fuzz.h"

enum {
    BASE = 0x400000,
    PAGE = 0x1000,
    PE_AT = 0x40,
    OPTIONAL_AT = 0x58,
    SECTIONS_AT = 0xd8,
    HEADER_BYTES = 0x130
};

static void put(char *at, uint32_t value)
{
    for (int i = 0; i < 4; i++)
        at[i] = (char)(value >> 8 * i);
}

static void add_section(struct ps_buffer *file, uint32_t index, struct ps_text bytes, uint32_t flags)
{
    bytes.length = PS_MIN(bytes.length, PAGE);
    char *header = file->bytes + SECTIONS_AT + 40 * index;
    put(header + 12, PAGE * (index + 1));
    put(header + 16, (uint32_t)bytes.length);
    put(header + 20, (uint32_t)file->length);
    put(header + 36, flags);
    ps_buffer_add(file, bytes);
}

static struct ps_buffer start_pe(bool is_64)
{
    char header[HEADER_BYTES] = "MZ";
    put(header + 0x3c, PE_AT);
    put(header + PE_AT, 0x4550);
    put(header + PE_AT + 4, 2 << 16 | (is_64 ? 0x8664 : 0x14c));
    put(header + PE_AT + 20, SECTIONS_AT - OPTIONAL_AT);
    put(header + OPTIONAL_AT, is_64 ? 0x20b : 0x10b);
    put(header + OPTIONAL_AT + 16, PAGE);
    put(header + OPTIONAL_AT + (is_64 ? 24 : 28), BASE);
    struct ps_buffer file = {0};
    ps_buffer_add(&file, (struct ps_text){header, sizeof header});
    return file;
}

static struct ps_functions list_of(struct ps_text bytes)
{
    struct ps_functions table = {0};
    struct ps_cursor cursor = ps_cursor_of(bytes.bytes, bytes.length);
    for (size_t i = 0; i < bytes.length / 4; i++) {
        const uint64_t start = BASE + PAGE + ps_cursor_u16(&cursor) % (2 * PAGE);
        ps_functions_add(&table, start, ps_cursor_u16(&cursor), ps_text_of("listed"), &(struct ps_error){0});
    }
    ps_functions_sort(&table);
    return table;
}

void fuzz(struct ps_text bytes, unsigned knobs)
{
    static const uint32_t flags[] = {0x40000040, 0x60000020, 0x60000040}; // data, code, data that may run
    struct ps_buffer file = start_pe(fuzz_choose(&knobs, 2));
    put(file.bytes + OPTIONAL_AT + 56, knobs & 0x8000 ? 0xf0000000 : 0); // the size that it claims
    add_section(&file, 0, fuzz_part(&bytes), flags[1 + fuzz_choose(&knobs, 2)]);
    add_section(&file, 1, fuzz_part(&bytes), flags[fuzz_choose(&knobs, 3)]);
    struct ps_image *image = fuzz_open_image(ps_buffer_text(&file));
    REQUIRE(image);
    struct ps_functions table = list_of(bytes);
    fuzz_discover(image, &table);
    ps_image_destroy(image);
    ps_buffer_free(&file);
}
