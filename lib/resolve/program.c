// Opening a program, and giving it its functions.
#include "program.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/label.h"
#include "profstream/symbols/inventory.h"

struct ps_program *ps_program_open(const char *path, const struct ps_image_choice *choice,
                                   struct ps_error *error)
{
    struct ps_program *program = ps_alloc(1, sizeof *program);
    program->choice = choice;
    program->image = ps_image_open(path, error);
    program->real_path = realpath(path, NULL);
    if (program->image &&
        ps_sha256_of_file(program->real_path ? program->real_path : path, &program->sha256, error))
        return program;
    ps_program_destroy(program);
    return NULL;
}

void ps_program_destroy(struct ps_program *program)
{
    if (!program)
        return;
    for (size_t i = 0; program->routines && i < program->functions.count; i++)
        free((char *)program->routines[i].label.bytes);
    free(program->routines);
    ps_map_destroy(program->exports);
    free(program->imports);
    ps_stack_frames_destroy(program->frames);
    ps_graph_destroy(program->graph);
    ps_code_destroy(program->code);
    ps_functions_free(&program->functions);
    ps_image_destroy(program->image);
    free(program->export_id);
    free(program->module);
    free(program->real_path);
    free(program);
}

static bool gather(struct ps_program *program, const struct ps_sources *sources, struct ps_error *error)
{
    struct ps_inventory inventory;
    const bool ok = ps_inventory_take(&inventory, sources, error);
    ps_functions_free(&program->functions);
    ps_code_destroy(program->code);
    free(program->export_id);
    program->functions = inventory.functions;
    program->code = inventory.code;
    program->export_id = inventory.export_id;
    return ok;
}

static bool find_functions(struct ps_program *program, const struct ps_resolve_options *options,
                           const char *export_id, struct ps_error *error)
{
    const struct ps_image_choice choice = program->choice ? *program->choice : (struct ps_image_choice){0};
    struct ps_input list;
    const struct ps_sources sources = {
        .origin = {program->image, choice.has_base, choice.base},
        .sha256 = &program->sha256,
        .list = choice.functions ? &list : NULL,
        .exports_folder = options->exports_folder,
        .export_id = export_id,
        .also_id = options->also_id,
        .needs_export = program->is_exe && !program->is_unasked,
        .discovers = options->method == PS_METHOD_CHAIN,
        .keeps_mangling = options->keeps_mangling,
        .force = options->force,
    };
    if (!sources.list && !sources.exports_folder && !sources.discovers)
        return ps_fail_placed(
            error, "%s: the classic method needs its functions; give --exports DIR or --functions FILE",
            program->image->path);
    if (!sources.list)
        return gather(program, &sources, error);
    const bool ok = ps_input_open(&list, choice.functions, error) && gather(program, &sources, error);
    ps_input_close(&list);
    return ok;
}

static void link_calls(struct ps_program *program)
{
    const struct ps_image *image = program->image;
    program->graph = ps_graph_create(program->code, &program->functions);
    program->frames = ps_stack_frames_create(program->code, &program->functions);
    program->imports = ps_alloc(image->import_count, sizeof *program->imports);
    for (size_t i = 0; i < image->import_count; i++)
        program->imports[i] =
            ps_foreign_of(ps_text_of(image->imports[i].module), ps_text_of(image->imports[i].name));
    program->exports = ps_map_create(sizeof(uint64_t));
    for (size_t i = 0; i < image->symbol_count; i++)
        if (image->symbols[i].is_exported && image->symbols[i].name)
            *(uint64_t *)ps_map_at(program->exports, ps_text_of(image->symbols[i].name)) =
                image->symbols[i].va;
}

static void make_routines(struct ps_program *program)
{
    program->routines = ps_alloc(program->functions.count, sizeof *program->routines);
    for (uint32_t i = 0; i < program->functions.count; i++) {
        const struct ps_function *function = &program->functions.items[i];
        program->routines[i] = (struct ps_routine){
            .function = function,
            .program = program,
            .whole =
                function->owner ? ps_program_routine_at(program, function->owner) : &program->routines[i],
            .entries = program->graph ? ps_graph_entries(program->graph, i) : 0,
            .is_pointed_to = program->graph && ps_graph_is_pointed_to(program->graph, i),
            .is_taken = program->graph && ps_graph_is_taken(program->graph, i),
        };
    }
}

bool ps_program_prepare(struct ps_program *program, const struct ps_resolve_options *options,
                        const char *export_id, struct ps_error *error)
{
    if (program->routines)
        return true;
    if (!find_functions(program, options, export_id, error))
        return false;
    if (options->also_id && program->is_first && !program->export_id && !program->choice->functions)
        ps_warn(error, "--also needs the translations in Ghidra's JSON exports; give --exports DIR");
    if (program->code)
        link_calls(program);
    make_routines(program);
    return true;
}

const struct ps_reach *ps_routine_reach(const struct ps_routine *routine)
{
    return ps_graph_reach(routine->program->graph, (uint32_t)(routine - routine->program->routines));
}

struct ps_stack_frame ps_routine_frame(const struct ps_routine *routine, uint64_t va)
{
    return ps_stack_frame_at(routine->program->frames, (uint32_t)(routine - routine->program->routines), va);
}

bool ps_program_is_named(const struct ps_program *program, struct ps_text module)
{
    return ps_text_equal_nocase(ps_text_basename(ps_text_of(program->image->path)), module) ||
           ps_text_equal_nocase(ps_text_basename(ps_text_of(program->real_path)), module);
}

struct ps_routine *ps_program_routine_at(const struct ps_program *program, uint64_t va)
{
    const struct ps_function *function = ps_functions_at(&program->functions, va);
    return function ? &program->routines[function - program->functions.items] : NULL;
}

struct ps_text ps_routine_label(struct ps_routine *routine, const char *also_id)
{
    if (routine->label.bytes)
        return routine->label;
    const struct ps_function *function = routine->whole->function;
    const struct ps_label label = {
        .module = ps_text_of(routine->program->is_first ? NULL : routine->program->module),
        .name = ps_text_of(function->name),
        .has_start = true,
        .start = function->start,
        .also_id = ps_text_of(also_id),
        .has_also_start = function->has_translation,
        .also_start = function->translation,
    };
    struct ps_buffer text = {0};
    ps_label_format(&label, &text);
    return routine->label = ps_buffer_text(&text);
}
