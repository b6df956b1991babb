// Opening a program, and giving it its functions.
#include "program.h"

#include "profstream/alloc.h"
#include "profstream/discover.h"
#include "profstream/exports.h"
#include "profstream/label.h"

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

// Returns the export of the program's image, else the one most likely meant for it, else NULL.
static const struct ps_export *choose_export(const struct ps_program *program,
                                             const struct ps_exports *exports, const char *id)
{
    const struct ps_text file = ps_text_basename(ps_text_of(program->image->path));
    const char *dot = ps_text_find_last(file, ".");
    const struct ps_text name = id ? ps_text_of(id) : dot ? ps_text_between(file.bytes, dot) : file;
    const struct ps_export *named = NULL, *matching = NULL;
    for (size_t i = exports->count; i-- > 0;) {
        if (ps_text_is_nocase(name, exports->items[i].id))
            named = &exports->items[i];
        if (ps_sha256_equal(&exports->items[i].sha256, &program->sha256))
            matching = &exports->items[i];
    }
    if (named && (!matching || ps_sha256_equal(&named->sha256, &program->sha256)))
        return named;
    return matching ? matching : exports->count == 1 && program->is_exe ? exports->items : NULL;
}

static bool check_export(const struct ps_program *program, const struct ps_export *export, bool force,
                         struct ps_error *error)
{
    if (ps_sha256_equal(&export->sha256, &program->sha256))
        return true;
    ps_fail_placed(error, "%s: describes another image: its program_sha256 is %s, and %s has %s; %s",
                   export->path, export->sha256.hex, program->image->path, program->sha256.hex,
                   force ? "going on, as --force says"
                         : "give that image's exports, or --force to use these");
    if (force)
        ps_warn(error, "%s", error->message);
    return force;
}

static bool read_export(struct ps_program *program, const struct ps_export *export, const char *also_id,
                        struct ps_error *error)
{
    struct ps_input input;
    struct ps_sha256 sha256;
    const bool ok = ps_input_open(&input, export->path, error) &&
                    ps_exports_read_functions(&input, &program->functions, &sha256, error) &&
                    ps_exports_annotate(export->path, also_id, &program->functions, error);
    ps_input_close(&input);
    free(program->export_id);
    program->export_id = ps_text_copy(ps_text_of(export->id));
    return ok;
}

static bool fail_no_export(const struct ps_program *program, const struct ps_exports *exports,
                           const char *folder, struct ps_error *error)
{
    return ps_fail_placed(error,
                          "%s: no export is of %s, whose SHA-256 is %s (%s is of %s); leave only the one "
                          "you mean in the folder, and give --force to use it",
                          folder, program->image->path, program->sha256.hex, exports->items[0].id,
                          exports->items[0].sha256.hex);
}

static bool read_exports(struct ps_program *program, const struct ps_resolve_options *options, const char *id,
                         struct ps_error *error)
{
    struct ps_exports exports;
    bool ok = ps_exports_list(&exports, options->exports_folder, error);
    const struct ps_export *export = ok ? choose_export(program, &exports, id) : NULL;
    const bool matches = export && ps_sha256_equal(&export->sha256, &program->sha256);
    if (ok && !matches && program->is_exe && exports.damage.message[0])
        ok = ps_fail_placed(error, "%s", exports.damage.message);
    else if (export)
        ok = check_export(program, export, options->force, error) &&
             read_export(program, export, options->also_id, error);
    else if (ok && program->is_exe)
        ok = fail_no_export(program, &exports, options->exports_folder, error);
    ps_exports_free(&exports);
    return ok;
}

static bool analyse(struct ps_program *program, struct ps_error *error)
{
    const struct ps_image *image = program->image;
    ps_code_destroy(program->code);
    program->code = ps_discover_scan(image, &program->functions, error);
    if (!program->code || !ps_discover_functions(program->code, &program->functions, error))
        return false;
    program->graph = ps_graph_create(program->code, &program->functions);
    program->frames = ps_stack_frames_create(program->code, &program->functions);
    program->imports = ps_alloc(image->import_count, sizeof *program->imports);
    for (size_t i = 0; i < image->import_count; i++)
        program->imports[i] =
            ps_foreign_of(ps_text_of(image->imports[i].module), ps_text_of(image->imports[i].name));
    program->exports = ps_map_create(sizeof(uint64_t));
    for (const struct ps_symbol *symbol = image->symbols; symbol < image->symbols + image->symbol_count;
         symbol++)
        if (symbol->is_exported && symbol->name)
            *(uint64_t *)ps_map_at(program->exports, ps_text_of(symbol->name)) = symbol->va;
    return true;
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
            .is_taken = program->graph && ps_graph_is_taken(program->graph, i),
        };
    }
}

bool ps_program_prepare(struct ps_program *program, const struct ps_resolve_options *options,
                        const char *export_id, struct ps_error *error)
{
    if (program->routines)
        return true;
    const bool is_chain = options->method == PS_METHOD_CHAIN;
    ps_functions_free(&program->functions);
    if (!options->exports_folder && !is_chain)
        return ps_fail_placed(error, "%s: the classic method needs its functions; give --exports DIR",
                              program->image->path);
    if ((options->exports_folder && !read_exports(program, options, export_id, error)) ||
        (is_chain && !analyse(program, error)))
        return false;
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
