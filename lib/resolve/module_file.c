// Giving a module's file its functions and its analysis.
#include "module_file.h"

#include "profstream/base/alloc.h"
#include "profstream/image/match.h"
#include "profstream/stream/label.h"
#include "profstream/symbols/inventory.h"

// A graphics driver that nobody asked for is not worth the wait. Its symbols and unwind tables serve instead.
enum { MOST_UNCHOSEN_CODE_BYTES = 32 << 20 };

void ps_module_file_destroy(struct ps_module_file *file)
{
    if (!file)
        return;
    ps_analysis_destroy(file->analysis);
    ps_image_destroy(file->image);
    free(file->problem);
    free(file->real_path);
    free(file->build_id);
    free(file->module);
    free(file->export_id);
    pthread_mutex_destroy(&file->lock);
    free(file);
}

char *ps_build_id_of(const struct ps_image *image)
{
    const struct ps_identity identity = ps_image_identity(image);
    struct ps_text id = ps_identity_value(identity.text, "build_id");
    if (id.length == 0)
        id = ps_identity_value(identity.text, "codeview");
    return id.length ? ps_text_copy(id) : NULL;
}

bool ps_module_file_adopt(struct ps_module_file *file, struct ps_image *image, struct ps_error *error)
{
    char *real_path = realpath(image->path, NULL);
    if (file->choice && !ps_sha256_of_file(real_path ? real_path : image->path, &file->sha256, error)) {
        free(real_path);
        ps_image_destroy(image);
        return false;
    }
    ps_image_destroy(file->image);
    free(file->real_path);
    file->image = image;
    file->real_path = real_path;
    free(file->build_id);
    file->build_id = ps_build_id_of(image);
    return true;
}

static enum ps_discovery discovery_for(const struct ps_module_file *file,
                                       const struct ps_resolve_options *options)
{
    if (options->method == PS_METHOD_CLASSIC)
        return PS_DISCOVER_NOTHING;
    uint64_t code_bytes = 0;
    for (size_t i = 0; i < file->image->section_count; i++)
        if (file->image->sections[i].is_executable)
            code_bytes += file->image->sections[i].size;
    return file->choice || code_bytes <= MOST_UNCHOSEN_CODE_BYTES ? PS_DISCOVER_CODE : PS_DISCOVER_SYMBOLS;
}

static bool gather(struct ps_module_file *file, const struct ps_sources *sources, struct ps_error *error)
{
    struct ps_inventory inventory;
    if (!ps_inventory_take(&inventory, sources, error)) {
        ps_functions_free(&inventory.functions);
        ps_code_destroy(inventory.code);
        free(inventory.export_id);
        return false;
    }
    file->analysis = ps_analysis_create(file->image, inventory.functions, inventory.code);
    file->export_id = inventory.export_id;
    return true;
}

bool ps_module_file_analyse(struct ps_module_file *file, const struct ps_resolve_options *options,
                            bool is_exe, const char *export_id, struct ps_error *error)
{
    if (file->analysis)
        return true;
    const struct ps_image_choice choice = file->choice ? *file->choice : (struct ps_image_choice){0};
    struct ps_input list;
    const struct ps_sources sources = {
        .origin = {file->image, choice.has_base, .base = choice.base},
        .sha256 = &file->sha256,
        .list = file->list ? &list : NULL,
        .exports_folder = file->sha256.hex[0] ? options->exports_folder : NULL,
        .export_id = export_id,
        .also_id = options->also_id,
        .images_folder = options->images_folder,
        .symbols_folder = options->symbols_folder,
        .needs_export = is_exe && !file->is_unasked,
        .discovery = discovery_for(file, options),
        .keeps_mangling = options->keeps_mangling,
        .force = options->force,
    };
    if (!sources.list && !sources.exports_folder && sources.discovery == PS_DISCOVER_NOTHING)
        return ps_fail_placed(
            error, "%s: the classic method needs its functions; give --exports DIR or --functions FILE",
            file->image->path);
    const bool ok =
        (!sources.list || ps_input_open(&list, file->list, error)) && gather(file, &sources, error);
    if (sources.list)
        ps_input_close(&list);
    if (ok && options->also_id && file->is_first && !file->export_id && !file->list)
        ps_warn(error, "--also needs the translations in Ghidra's JSON exports; give --exports DIR");
    return ok;
}

bool ps_module_file_is_named(const struct ps_module_file *file, struct ps_text module)
{
    if (!file->image)
        return ps_text_is_nocase(module, file->choice->path);
    return ps_text_equal_nocase(ps_text_basename(ps_text_of(file->image->path)), module) ||
           ps_text_equal_nocase(ps_text_basename(ps_text_of(file->real_path)), module);
}

void ps_module_file_label(const struct ps_module_file *file, const struct ps_function *function,
                          const char *also_id, struct ps_buffer *buffer)
{
    const struct ps_label label = {
        .module = ps_text_of(file->is_first ? NULL : file->module),
        .name = ps_text_of(function->name),
        .has_start = true,
        .start = function->start,
        .also_id = ps_text_of(also_id),
        .has_also_start = function->has_translation,
        .also_start = function->translation,
    };
    ps_label_format(&label, buffer);
}
