// What must hold of any image that opens, and of all that is worked out from its code.
#include "fuzz.h"

#include "profstream/analysis/discover.h"
#include "profstream/analysis/graph.h"
#include "profstream/analysis/stack_frame.h"
#include "profstream/image/unwind_tables.h"

static void check_sections(const struct ps_image *image)
{
    struct ps_buffer scratch = {0};
    REQUIRE(image->size <= UINT32_MAX && (image->bits == 32 || image->bits == 64));
    for (size_t i = 0; i < image->section_count; i++) {
        const struct ps_section *section = &image->sections[i];
        REQUIRE(memchr(section->name, '\0', sizeof section->name));
        REQUIRE(i == 0 || section[-1].va + section[-1].memory_size <= section->va);
        REQUIRE(section->va >= image->base && section->size <= section->memory_size);
        REQUIRE(section->va - image->base + section->memory_size <= image->size);
        REQUIRE(!section->is_code || section->is_executable);
        REQUIRE(!section->size ||
                ps_image_read(image, section->va + section->size - 1, 2, &scratch).size == 1);
    }
    ps_buffer_free(&scratch);
}

struct ps_image *fuzz_open_image(struct ps_text bytes)
{
    struct ps_error error = {0};
    fuzz_write_file("image", bytes);
    struct ps_image *image = ps_image_open("image", &error);
    if (!fuzz_explained(image, &error))
        return NULL;
    check_sections(image);
    ps_image_read_tables(image);
    for (size_t i = 0; i < image->import_count; i++)
        REQUIRE(ps_image_import_at(image, image->imports[i].slot));
    for (size_t i = 1; i < image->symbol_count; i++)
        REQUIRE(image->symbols[i - 1].va <= image->symbols[i].va);
    REQUIRE(ps_image_check(image, &error));
    return image;
}

static void check_reach(const struct ps_reach *reach, const struct ps_analysis *analysis)
{
    for (uint32_t i = 0; i < reach->function_count; i++)
        REQUIRE(ps_analysis_function_at(analysis, reach->functions[i]->start) == reach->functions[i]);
    for (uint32_t i = 0; i < reach->import_count; i++)
        REQUIRE(reach->imports[i] < analysis->image->import_count);
}

static void check_part(const struct ps_analysis *analysis, const struct ps_image_part *part)
{
    const struct ps_code *code = part->code;
    struct ps_decoder *decoder = ps_decoder_create(code->image->bits);
    struct ps_unwind_tables *tables = ps_unwind_tables_open(code->image);
    struct ps_reach_cache *reaches = ps_reach_cache_create(analysis);
    struct ps_frame_tracer *tracer = ps_frame_tracer_create(analysis, tables, decoder);
    fuzz_check_functions(&part->functions);
    for (size_t i = 0; i < part->functions.count; i++) {
        const struct ps_function *function = &part->functions.items[i];
        REQUIRE(!function->is_discovered || ps_image_is_code(code->image, function->start));
        REQUIRE(ps_analysis_part_at(analysis, function->start) == part);
        check_reach(ps_reach_of(reaches, function), analysis);
    }
    for (size_t i = 0; i < code->mark_count; i++) {
        const struct ps_mark *mark = &code->marks[i];
        const uint64_t end = code->image->base + ps_mark_end(mark);
        REQUIRE(i == 0 || mark[-1].rva <= mark->rva);
        const struct ps_code_section *section = ps_code_section_at(code, mark->rva);
        REQUIRE(section && ps_mark_end(mark) > mark->rva &&
                ps_mark_end(mark) - section->rva <= section->size);
        const struct ps_frame_rule rule = ps_unwind_tables_rule(tables, end - 1);
        REQUIRE(!rule.has_height || rule.most <= PS_MAX_FRAME_BYTES);
        struct ps_call call;
        if (ps_call_before(reaches, end, &call))
            check_reach(call.reach, analysis);
        const struct ps_function *function = ps_analysis_function_at(analysis, code->image->base + mark->rva);
        if (function) {
            ps_stack_frame_at(tracer, function, code->image->base + mark->rva);
            ps_stack_frame_at(tracer, function, end);
        }
    }
    ps_frame_tracer_destroy(tracer);
    ps_reach_cache_destroy(reaches);
    ps_unwind_tables_close(tables);
    ps_decoder_destroy(decoder);
}

void fuzz_discover(const struct ps_image *image, struct ps_functions *table)
{
    struct ps_error error = {0};
    struct ps_code *code = ps_discover(image, table, &error);
    REQUIRE(code);
    struct ps_analysis *whole = ps_analysis_of_whole(image, *table, code);
    *table = (struct ps_functions){0};
    ps_graph_follow_pointers(whole);
    check_part(whole, whole->whole);

    struct ps_analysis *lazy = ps_analysis_on_demand(image, (struct ps_functions){0}, NULL, &error);
    const struct ps_image_part *last = NULL;
    for (size_t i = 0; i < code->mark_count; i++) {
        const struct ps_image_part *part = ps_analysis_part_at(lazy, image->base + code->marks[i].rva);
        REQUIRE(part->code);
        if (part != last)
            check_part(lazy, part);
        last = part;
    }
    ps_analysis_destroy(lazy);
    ps_analysis_destroy(whole);
}
