// Reading switch tables, and finding pointers to code.
#include "code_pointers.h"

#include "profstream/base/alloc.h"
#include "profstream/base/rank.h"

enum { MAX_CASES = 4096, MAX_UNBOUNDED_CASES = 512, CHUNK_BYTES = 256 << 10 };
enum { FEWEST_THUNKS = 4, FEWEST_POINTERS = 3 };

void ps_tables_add_data(struct ps_code *code, uint64_t rva, uint32_t size)
{
    struct ps_code_section *section = ps_code_section_at(code, rva);
    if (!section)
        return;
    uint8_t *traits = section->traits + (rva - section->rva);
    size = (uint32_t)PS_MIN(size, section->rva + section->size - rva);
    for (uint32_t i = 0; i < size && !(traits[i] & (PS_TRAIT_START | PS_TRAIT_CALLED)); i++)
        traits[i] |= PS_TRAIT_DATA;
}

static uint64_t read_case(const struct ps_code *code, struct ps_cursor *table, struct ps_value entry)
{
    const uint64_t va = entry.kind == PS_VALUE_SUM ? entry.origin + (uint64_t)(int32_t)ps_cursor_u32(table)
                                                   : ps_cursor_word(table, code->image->bits);
    return va - code->image->base;
}

bool ps_tables_add_switch(struct ps_code *code, uint32_t rva, struct ps_value entry, uint32_t bound)
{
    const uint32_t width = entry.kind == PS_VALUE_SUM ? 4 : code->image->bits / 8;
    const uint32_t most = bound ? PS_MIN(bound, MAX_CASES) : MAX_UNBOUNDED_CASES;
    // Assembly leaves out the entry of an index that cannot occur, so that the table seems to start in code.
    if (!bound && (entry.address - code->image->base) - rva < PS_X86_LONGEST &&
        !(ps_code_traits(code, entry.address - code->image->base) & PS_TRAIT_DATA) &&
        (ps_code_traits(code, entry.address - code->image->base + width) & PS_TRAIT_DATA))
        entry.address += width;
    const uint64_t table_rva = entry.address - code->image->base;
    // Tables that overlap could otherwise make more cases than the image has bytes.
    if (code->case_count > code->file_bytes / 4 + MAX_CASES)
        return false;
    struct ps_buffer scratch = {0};
    struct ps_cursor table = ps_image_read(code->image, entry.address, (size_t)most * width, &scratch);
    struct ps_switch found = {(uint32_t)table_rva, (uint32_t)code->case_count, 0, (uint8_t)width, bound > 0};
    for (uint64_t target; target = read_case(code, &table, entry), !table.failed; found.case_count++) {
        // A case may lie in a distant piece of the function.
        if (!ps_code_section_at(code, target) &&
            !(bound && ps_image_is_code(code->image, code->image->base + target)))
            break;
        code->cases = ps_grow(code->cases, &code->case_capacity, code->case_count + 1, sizeof *code->cases);
        code->cases[code->case_count++] = (uint32_t)target;
        if (bound)
            ps_code_add_traits(code, target, PS_TRAIT_JUMPED);
    }
    ps_buffer_free(&scratch);
    if (found.case_count == 0)
        return false;
    // Microsoft's compiler puts its tables after the function, among the code.
    if (table_rva > rva)
        ps_tables_add_data(code, table_rva, found.case_count * width);
    code->switches = ps_grow(code->switches, &code->switch_capacity, code->switch_count + 1, sizeof found);
    code->switches[code->switch_count++] = found;
    return true;
}

static int compare_tables(const void *a, const void *b)
{
    return PS_COMPARE(((const struct ps_switch *)a)->table, ((const struct ps_switch *)b)->table);
}

void ps_tables_finish(struct ps_code *code)
{
    const size_t count = code->switch_count;
    struct ps_switch *sorted = ps_alloc(count, sizeof *sorted);
    for (size_t i = 0; i < count; i++)
        sorted[i] = code->switches[i];
    ps_sort(sorted, count, sizeof *sorted, compare_tables);
    for (size_t i = 0; i < count; i++) {
        struct ps_switch *table = &code->switches[i];
        const size_t next = PS_RANK(sorted, count, table, table->table);
        if (next < count)
            table->case_count =
                PS_MIN(table->case_count, PS_MAX((sorted[next].table - table->table) / table->width, 1));
        for (uint32_t j = 0; j < table->case_count; j++)
            ps_code_add_traits(code, code->cases[table->first_case + j], PS_TRAIT_CASE);
    }
    free(sorted);
}

// Several pointers in a row are a table, even among the code: instructions never read so.
static void find_pointers_in(struct ps_code *code, uint64_t rva, struct ps_cursor words)
{
    const struct ps_code_section *last = &code->sections[code->section_count - 1];
    const uint64_t base = code->image->base, low = base + code->sections[0].rva;
    const uint64_t span = base + last->rva + last->size - low;
    const uint32_t bits = code->image->bits, width = bits / 8;
    uint32_t run = 0;
    for (uint64_t word; word = ps_cursor_word(&words, bits), !words.failed; rva += width) {
        struct ps_code_section *section = word - low < span ? ps_code_section_at(code, word - base) : NULL;
        run = section ? run + 1 : 0;
        if (section && section->is_surely_code)
            section->traits[word - base - section->rva] |= PS_TRAIT_POINTED;
        if (run >= FEWEST_POINTERS)
            ps_tables_add_data(code, rva - (uint64_t)(FEWEST_POINTERS - 1) * width, FEWEST_POINTERS * width);
    }
}

void ps_tables_find_pointers(struct ps_code *code)
{
    const struct ps_image *image = code->image;
    ps_image_read_pointers(image);
    for (size_t i = 0; i < image->pointer_count; i++)
        ps_code_add_traits(code, image->pointers[i] - image->base, PS_TRAIT_POINTED);
    // There, every pointer has a relocation, and small numbers would pass for addresses.
    if (image->is_position_independent || code->section_count == 0)
        return;
    struct ps_buffer scratch = {0};
    for (size_t i = 0; i < image->section_count; i++) {
        // Code is searched too: Delphi, and linkers that merge sections, keep virtual tables there.
        const struct ps_section *section = &image->sections[i];
        for (uint64_t at = 0; !section->is_metadata && at < section->size; at += CHUNK_BYTES)
            find_pointers_in(code, section->va + at - image->base,
                             ps_image_read(image, section->va + at, CHUNK_BYTES, &scratch));
    }
    ps_buffer_free(&scratch);
}

void ps_tables_find_thunks(struct ps_code *code)
{
    if (code->mark_count == 0)
        return;
    const struct ps_mark *mark = code->marks, *end = code->marks + code->mark_count;
    uint32_t next = code->sections[0].rva;
    if (mark->kind == PS_MARK_PADDING && mark->rva == next)
        next = mark++->target;
    const struct ps_mark *first = mark;
    for (; mark < end && mark->kind == PS_MARK_JUMP && mark->rva == next && mark->length == PS_X86_LONG_JUMP;
         mark++)
        next += PS_X86_LONG_JUMP;
    for (const struct ps_mark *thunk = first; mark - first >= FEWEST_THUNKS && thunk < mark; thunk++) {
        ps_code_add_traits(code, thunk->rva, PS_TRAIT_CALLED);
        ps_code_add_traits(code, thunk->target, PS_TRAIT_CALLED);
    }
}
