// Finding, checking and studying the images.
#include "binary.h"

#include "profstream/base/alloc.h"
#include "profstream/image/finder.h"
#include "profstream/image/match.h"
#include "profstream/stream/label.h"
#include "profstream/symbols/module_lists.h"

void ps_binary_free(struct ps_binary *binary)
{
    ps_disassembler_destroy(binary->disassembler);
    ps_decoder_destroy(binary->decoder);
    ps_functions_free(&binary->sampled);
    ps_analysis_destroy(binary->analysis);
    ps_image_destroy(binary->image);
    *binary = (struct ps_binary){0};
}

static bool open_file(struct ps_binary *binary, const char *path, struct ps_error *error)
{
    binary->image = ps_image_open(path, error);
    return binary->image && ps_sha256_of_file(path, &binary->sha256, error);
}

static bool has_build_id(const struct ps_binary *binary, const struct ps_stream_image *claim)
{
    char *id = claim->build_id ? ps_image_build_id(binary->image) : NULL;
    const bool is_same = id && ps_text_is_nocase(ps_text_of(id), claim->build_id);
    free(id);
    return is_same;
}

static bool check(const struct ps_binary *binary, const struct ps_stream_image *claim, struct ps_error *error)
{
    if (claim->build_id && !has_build_id(binary, claim))
        return ps_fail_placed(error, "%s: is not the image that was sampled, whose build id is %s",
                              binary->image->path, claim->build_id);
    return !claim->sha256.hex[0] || ps_sha256_equal(&binary->sha256, &claim->sha256) ||
           ps_fail_placed(error,
                          "%s: is not the image that was sampled: its SHA-256 is %s, and the stream has %s",
                          binary->image->path, binary->sha256.hex, claim->sha256.hex);
}

enum fit { NO_FIT, BY_ORDER, BY_NAME, BY_CONTENT };

static enum fit fit_of(const struct ps_binary *binary, bool is_first, const struct ps_stream_image *claim)
{
    if (ps_sha256_equal(&binary->sha256, &claim->sha256) || has_build_id(binary, claim))
        return BY_CONTENT;
    if (claim->module && ps_text_is_nocase(ps_text_basename(ps_text_of(binary->image->path)), claim->module))
        return BY_NAME;
    return claim->sha256.hex[0] || claim->build_id || (is_first && !claim->module) ? BY_ORDER : NO_FIT;
}

// Opens the image again for the claim that it fits best.
static bool assign(struct ps_binary *binaries, const struct ps_profile *profile,
                   const struct ps_binary *given, bool is_first, struct ps_error *error)
{
    enum fit best = NO_FIT;
    uint32_t chosen = 0;
    for (uint32_t id = 0; id < profile->image_count; id++) {
        const enum fit fit = fit_of(given, is_first, ps_image_of(profile->table, id));
        chosen = fit > best ? id : chosen;
        best = PS_MAX(best, fit);
    }
    if (best == NO_FIT) {
        if (profile->samples > 0)
            ps_warn(error, "%s: no sampled function is of a module with that name", given->image->path);
        return true;
    }
    if (!check(given, ps_image_of(profile->table, chosen), error))
        return false;
    ps_binary_free(&binaries[chosen]);
    binaries[chosen].sha256 = given->sha256;
    binaries[chosen].image = ps_image_open(given->image->path, error);
    return binaries[chosen].image != NULL;
}

bool ps_binaries_assign(struct ps_binary *binaries, const struct ps_profile *profile,
                        const struct ps_annotate_options *options, struct ps_error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < options->images.count; i++) {
        struct ps_binary given = {0};
        ok = open_file(&given, options->images.items[i], error) &&
             assign(binaries, profile, &given, i == 0, error);
        ps_binary_free(&given);
    }
    return ok;
}

bool ps_binary_open(struct ps_binary *binary, const struct ps_stream_image *claim, struct ps_error *error)
{
    const char *name = claim->module ? claim->module : "the program";
    if (binary->image && !claim->sha256.hex[0] && !claim->build_id)
        ps_warn(error, "%s: the stream has no #image note to check it against", binary->image->path);
    if (binary->image)
        return true;
    if (!claim->path) {
        ps_warn(error, "no #image note says where %s is, so its code is not shown; give --image FILE", name);
        return true;
    }
    struct ps_finder *finder = ps_finder_create(NULL);
    binary->image =
        ps_finder_open(finder, &(struct ps_wanted_image){name, claim->path, .sha256 = claim->sha256}, error);
    ps_finder_destroy(finder);
    binary->sha256 = claim->sha256;
    if (binary->image && check(binary, claim, error))
        return true;
    ps_binary_free(binary);
    const struct ps_error cause = *error;
    return ps_fail_placed(error, "%s; give %s with --image FILE", cause.message, name);
}

static bool add_sampled(struct ps_functions *table, const struct ps_hot_symbol *symbol,
                        struct ps_error *error)
{
    const struct ps_label label = ps_label_parse(ps_text_of(symbol->info->label));
    bool ok = true;
    for (size_t i = 0; ok && i < symbol->info->piece_count; i++) {
        const struct ps_range piece = symbol->info->pieces[i];
        ok = ps_functions_add(table, piece.start, piece.end - piece.start, label.name, error) != NULL;
    }
    return ok && (!label.has_start || ps_functions_add(table, label.start, 0, label.name, error));
}

bool ps_binary_study(struct ps_binary *binary, const struct ps_profile *profile, uint32_t claim,
                     const struct ps_annotate_options *options, struct ps_error *error)
{
    binary->decoder = ps_decoder_create(binary->image->bits);
    binary->disassembler = ps_disassembler_create(binary->image->bits, options->syntax);
    bool is_first = false; // its labels have no module, and a function list is for it
    for (uint32_t id = 0; id < profile->symbol_count; id++) {
        const struct ps_hot_symbol *symbol = ps_profile_symbol(profile, id);
        if (symbol->info->image != claim)
            continue;
        is_first |= ps_label_parse(ps_text_of(symbol->info->label)).module.length == 0;
        if (!add_sampled(&binary->sampled, symbol, error))
            return false;
    }
    ps_functions_sort(&binary->sampled);

    const struct ps_stream_image *image = ps_image_of(profile->table, claim);
    struct ps_module_lists *lists =
        ps_module_lists_create(options->module_lists.items, options->module_lists.count, error);
    struct ps_module_list own = {is_first ? options->function_list : NULL, false};
    if (!lists || (!own.path && !ps_module_lists_find(lists, ps_text_of(image->module), &own, error))) {
        ps_module_lists_destroy(lists);
        return false;
    }
    // An export names its image by the hash.
    if (options->exports_folder && !binary->sha256.hex[0] &&
        !ps_sha256_of_file(binary->image->path, &binary->sha256, error)) {
        ps_module_lists_destroy(lists);
        return false;
    }
    struct ps_input list;
    const struct ps_sources sources = {
        .origin = {.image = binary->image},
        .sha256 = &binary->sha256,
        .list = own.path ? &list : NULL,
        .exports_folder = options->exports_folder,
        .export_id = image->export_id,
        .symbols_folder = options->symbols_folder,
        .discovery = PS_DISCOVER_ON_DEMAND,
    };
    char *export_id = NULL;
    if (!sources.list || ps_input_open(&list, own.path, error))
        binary->analysis = ps_inventory_analyse(&sources, &export_id, error);
    free(export_id);
    if (sources.list)
        ps_input_close(&list);
    ps_module_lists_destroy(lists);
    return binary->analysis != NULL;
}
