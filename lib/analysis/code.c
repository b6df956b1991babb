// The map of an image's code, and the look-ups in it.
#include "profstream/analysis/code.h"

#include "profstream/base/alloc.h"
#include "profstream/base/rank.h"

struct ps_code *ps_code_create(const struct ps_image *image, struct ps_code_span span)
{
    struct ps_code *code = ps_alloc(1, sizeof *code);
    code->image = image;
    code->is_whole = span.end == PS_WHOLE_IMAGE.end;
    code->marks = ps_grow(NULL, &code->mark_capacity, 1, sizeof *code->marks);
    for (size_t i = 0; i < image->section_count; i++) {
        const struct ps_section *section = &image->sections[i];
        const uint64_t start = PS_MAX(section->va, span.start),
                       end = PS_MIN(section->va + section->size, span.end);
        code->file_bytes += start < end ? end - start : 0;
        if (!section->is_executable || start >= end)
            continue;
        // Packers unpack the program into the first section, and do not flag it as code.
        code->sections = ps_resize(code->sections, code->section_count + 1, sizeof *code->sections);
        code->sections[code->section_count++] = (struct ps_code_section){
            (uint32_t)(start - image->base), (uint32_t)(end - start),
            ps_alloc((size_t)(end - start) + sizeof(uint64_t), 1), section->is_code || i == 0};
    }
    for (size_t i = 0; i < code->section_count; i++)
        if (!code->largest_section || code->sections[i].size > code->largest_section->size)
            code->largest_section = &code->sections[i];
    return code;
}

void ps_code_destroy(struct ps_code *code)
{
    if (!code)
        return;
    for (size_t i = 0; i < code->section_count; i++)
        free(code->sections[i].traits);
    free(code->sections);
    free(code->marks);
    free(code->first_marks);
    free(code->switches);
    free(code->cases);
    free(code->mentions);
    free(code);
}

struct ps_code_section *ps_code_section_at(const struct ps_code *code, uint64_t rva)
{
    struct ps_code_section *largest = code->largest_section;
    if (largest && rva - largest->rva < largest->size)
        return largest;
    const size_t rank = PS_RANK(code->sections, code->section_count, rva, rva);
    struct ps_code_section *section = rank ? &code->sections[rank - 1] : NULL;
    return section && rva - section->rva < section->size ? section : NULL;
}

uint8_t ps_code_traits(const struct ps_code *code, uint64_t rva)
{
    const struct ps_code_section *section = ps_code_section_at(code, rva);
    return section ? section->traits[rva - section->rva] : 0;
}

void ps_code_add_traits(struct ps_code *code, uint64_t rva, uint8_t traits)
{
    struct ps_code_section *section = ps_code_section_at(code, rva);
    if (section)
        section->traits[rva - section->rva] |= traits;
}

void ps_code_add_start(struct ps_code *code, uint64_t va)
{
    struct ps_code_section *section = ps_code_section_at(code, va - code->image->base);
    if (section)
        section->is_surely_code = true;
    ps_code_add_traits(code, va - code->image->base, PS_TRAIT_START);
}

void ps_code_index_marks(struct ps_code *code)
{
    enum { MARKS_A_RUN = 4 };
    const uint64_t last = code->mark_count ? code->marks[code->mark_count - 1].rva : 0;
    while (last >> code->run_bits > code->mark_count / MARKS_A_RUN)
        code->run_bits++;
    code->run_count = (uint32_t)(last >> code->run_bits) + 1;
    code->first_marks = ps_alloc(code->run_count + 1, sizeof *code->first_marks);
    for (size_t i = 0; i < code->mark_count; i++)
        code->first_marks[(PS_MIN(code->marks[i].rva, last) >> code->run_bits) + 1]++;
    for (uint32_t run = 0; run < code->run_count; run++)
        code->first_marks[run + 1] += code->first_marks[run];
}

size_t ps_code_first_mark(const struct ps_code *code, uint64_t rva)
{
    const uint64_t run = rva >> code->run_bits;
    if (run >= code->run_count)
        return code->mark_count;
    const uint32_t first = code->first_marks[run], count = code->first_marks[run + 1] - first;
    return rva ? first + PS_RANK(code->marks + first, count, rva, rva - 1) : 0;
}

const uint32_t *ps_code_targets(const struct ps_code *code, const struct ps_mark *mark, size_t *count)
{
    if (mark->kind == PS_MARK_SWITCH) {
        *count = code->switches[mark->target].case_count;
        return code->cases + code->switches[mark->target].first_case;
    }
    *count = mark->kind == PS_MARK_JUMP || mark->kind == PS_MARK_BRANCH;
    return &mark->target;
}
