// Merging a second reading of some code with the first.
#include "patches.h"

#include "profstream/base/alloc.h"
#include "profstream/base/rank.h"

struct marks {
    struct ps_mark *items;
    size_t count, capacity;
};

struct ps_patches ps_patches_start(struct ps_code *code)
{
    struct ps_patches patches = {code, code->mark_count, ps_alloc(code->section_count, sizeof(uint8_t *))};
    for (size_t i = 0; i < code->section_count; i++)
        patches.bits[i] = ps_alloc(code->sections[i].size / 8 + 1, 1);
    return patches;
}

void ps_patches_add(struct ps_patches *patches, uint32_t start, uint32_t end)
{
    struct ps_code_section *section = ps_code_section_at(patches->code, start);
    uint8_t *bits = patches->bits[section - patches->code->sections];
    for (uint32_t first = start - section->rva, at = first; at < end - section->rva; at++) {
        bits[at / 8] |= (uint8_t)(1 << at % 8);
        if (at > first)
            section->traits[at] &= (uint8_t)~PS_TRAIT_INSTRUCTION;
    }
}

// Returns the end of the run of bytes from `rva`, up to `end`, that are all patched or all not, as is asked.
static uint32_t run_end(const struct ps_patches *patches, uint32_t rva, uint32_t end, bool is_patched)
{
    const struct ps_code_section *section = ps_code_section_at(patches->code, rva);
    const uint8_t *bits = patches->bits[section - patches->code->sections];
    uint32_t at = rva - section->rva;
    while (at < end - section->rva && (bits[at / 8] >> at % 8 & 1) == is_patched)
        at++;
    return section->rva + at;
}

bool ps_patches_hold(const struct ps_patches *patches, uint32_t rva)
{
    return run_end(patches, rva, rva + 1, true) > rva;
}

bool ps_patches_cut_instruction(struct ps_patches *patches, uint32_t rva)
{
    const struct ps_code *code = patches->code;
    const size_t rank = PS_RANK(code->marks, patches->first_mark, rva, rva);
    const struct ps_mark *mark = rank ? &code->marks[rank - 1] : NULL;
    if ((mark && ps_mark_is_gap(mark) && mark->target > rva) || ps_code_section_at(code, rva)->rva == rva ||
        ps_patches_hold(patches, rva - 1))
        return false;
    ps_patches_add(patches, rva - 1, rva);
    return true;
}

static void append(struct marks *marks, struct ps_mark mark)
{
    marks->items = ps_grow(marks->items, &marks->capacity, marks->count + 1, sizeof mark);
    marks->items[marks->count++] = mark;
}

static bool is_untouched(const struct ps_patches *patches, const struct ps_mark *mark)
{
    const uint32_t end = ps_mark_end(mark);
    return run_end(patches, mark->rva, end, false) == end;
}

static void keep_rest_of_gap(const struct ps_patches *patches, struct ps_mark gap, struct marks *marks)
{
    for (const uint32_t end = gap.target; gap.rva < end; gap.rva = gap.target) {
        const bool is_patched = ps_patches_hold(patches, gap.rva);
        gap.target = run_end(patches, gap.rva, end, is_patched);
        if (!is_patched)
            append(marks, gap);
    }
}

static int compare_marks(const void *a, const void *b)
{
    return PS_COMPARE(((const struct ps_mark *)a)->rva, ((const struct ps_mark *)b)->rva);
}

// From the end, so that it needs no second array.
static void merge(struct ps_code *code, size_t kept, struct marks fresh)
{
    code->mark_count = kept + fresh.count;
    code->marks = ps_grow(code->marks, &code->mark_capacity, code->mark_count, sizeof *code->marks);
    for (size_t to = code->mark_count; fresh.count > 0;) {
        const bool is_kept_last = kept > 0 && code->marks[kept - 1].rva > fresh.items[fresh.count - 1].rva;
        code->marks[--to] = is_kept_last ? code->marks[--kept] : fresh.items[--fresh.count];
    }
}

static void replace_marks(const struct ps_patches *patches)
{
    struct ps_code *code = patches->code;
    struct marks fresh = {0};
    size_t kept = 0;
    for (size_t i = 0; i < code->mark_count; i++) {
        const struct ps_mark mark = code->marks[i];
        if (i >= patches->first_mark)
            append(&fresh, mark);
        else if (is_untouched(patches, &mark))
            code->marks[kept++] = mark;
        else if (ps_mark_is_gap(&mark))
            keep_rest_of_gap(patches, mark, &fresh);
    }
    ps_sort(fresh.items, fresh.count, sizeof *fresh.items, compare_marks);
    merge(code, kept, fresh);
    free(fresh.items);
}

void ps_patches_finish(struct ps_patches *patches)
{
    replace_marks(patches);
    for (size_t i = 0; i < patches->code->section_count; i++)
        free(patches->bits[i]);
    free(patches->bits);
}
