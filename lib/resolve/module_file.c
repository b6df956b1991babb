// Giving a module's file its functions and its analysis.
#include "module_file.h"

#include "profstream/base/alloc.h"
#include "profstream/image/match.h"
#include "profstream/stream/label.h"
#include "profstream/symbols/inventory.h"

void ps_module_file_destroy(struct ps_module_file *file)
{
    if (!file)
        return;
    ps_describer_destroy(file->describer);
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

bool ps_module_file_adopt(struct ps_module_file *file, struct ps_image *image, struct ps_error *error)
{
    char *real_path = realpath(image->path, NULL);
    if (file->choice && !ps_image_sha256(image, &file->sha256, error)) {
        free(real_path);
        ps_image_destroy(image);
        return false;
    }
    ps_image_destroy(file->image);
    free(file->real_path);
    file->image = image;
    file->real_path = real_path;
    free(file->build_id);
    file->build_id = ps_image_build_id(image);
    return true;
}

// A search without offsets must know which functions pointers can lead to, and only all the code shows that.
static enum ps_discovery discovery_for(const struct ps_resolve_options *options, bool has_offsets)
{
    if (options->method == PS_METHOD_CLASSIC)
        return PS_DISCOVER_NOTHING;
    return has_offsets ? PS_DISCOVER_ON_DEMAND : PS_DISCOVER_CODE;
}

bool ps_module_file_analyse(struct ps_module_file *file, const struct ps_resolve_options *options,
                            bool has_offsets, bool is_exe, const char *export_id, struct ps_error *error)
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
        .needs_export = is_exe && !file->is_implied,
        .discovery = discovery_for(options, has_offsets),
        .keeps_mangling = options->keeps_mangling,
        .force = options->force,
    };
    if (!sources.list && !sources.exports_folder && sources.discovery == PS_DISCOVER_NOTHING)
        return ps_fail_placed(
            error, "%s: the classic method needs its functions; give --exports DIR or --functions FILE",
            file->image->path);
    if (!sources.list || ps_input_open(&list, file->list, error))
        file->analysis = ps_inventory_analyse(&sources, &file->export_id, error);
    const bool ok = file->analysis != NULL;
    if (ok)
        file->describer = ps_describer_create(file->image);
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
