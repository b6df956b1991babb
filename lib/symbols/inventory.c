// Gathering an image's functions.
#include "profstream/symbols/inventory.h"

#include "profstream/analysis/discover.h"
#include "profstream/analysis/graph.h"
#include "profstream/base/alloc.h"
#include "profstream/image/match.h"
#include "profstream/symbols/debug_file.h"
#include "profstream/symbols/demangle.h"
#include "profstream/symbols/ghidra_exports.h"

// An export of a file fits a dump of it too, unless the dump holds other code.
static bool describes_image(const struct ps_sources *sources, const struct ps_sha256 *sha256)
{
    const struct ps_image *image = sources->origin.image;
    return ps_sha256_equal(sha256, sources->sha256) ||
           (!ps_image_is_unpacked(image) && ps_image_is_dump_of(image, sha256, NULL, 0));
}

// Returns the export of the image, else the one most likely meant for it, else NULL.
static const struct ps_export *choose_export(const struct ps_sources *sources,
                                             const struct ps_exports *exports)
{
    const char *id = sources->export_id;
    const struct ps_text file = ps_text_basename(ps_text_of(sources->origin.image->path));
    const char *dot = ps_text_find_last(file, ".");
    const struct ps_text stem = dot ? ps_text_between(file.bytes, dot) : file;
    const struct ps_text name = id ? ps_text_of(id) : stem;
    const struct ps_export *named = NULL, *matching = NULL;
    for (size_t i = exports->count; i-- > 0;) {
        if (ps_text_is_nocase(name, exports->items[i].id))
            named = &exports->items[i];
        if (describes_image(sources, &exports->items[i].sha256))
            matching = &exports->items[i];
    }
    if (named && (!matching || describes_image(sources, &named->sha256)))
        return named;
    if (!matching && exports->count == 1 && sources->needs_export)
        return exports->items;
    return matching;
}

static bool check_export(const struct ps_sources *sources, const char *path, const struct ps_sha256 *sha256,
                         struct ps_error *error)
{
    if (!sources->origin.image || describes_image(sources, sha256))
        return true;
    ps_fail_placed(error, "%s: describes another image: its program_sha256 is %s, and %s has %s; %s", path,
                   sha256->hex, sources->origin.image->path, sources->sha256->hex,
                   sources->force ? "going on, as --force says"
                                  : "give that image's exports, or --force to use these");
    if (sources->force)
        ps_warn(error, "%s", error->message);
    return sources->force;
}

static bool read_export(struct ps_inventory *inventory, const struct ps_sources *sources,
                        const struct ps_export *export, struct ps_error *error)
{
    struct ps_input input;
    struct ps_list list = {.name = export->path};
    // The hash vouches for an export, but not for the base that Ghidra gave an ELF file.
    const bool ok = ps_input_open(&input, export->path, error) &&
                    ps_exports_read_functions(&input, &list.functions, &list.sha256, error) &&
                    ps_exports_annotate(export->path, sources->also_id, &list.functions, error) &&
                    (sources->origin.image->format != PS_IMAGE_ELF || list.functions.count == 0 ||
                     ps_list_fit(&list, &sources->origin, sources->force, error));
    ps_input_close(&input);
    inventory->functions = list.functions;
    inventory->export_id = ps_text_copy(ps_text_of(export->id));
    return ok;
}

static bool fail_no_export(const struct ps_sources *sources, const struct ps_exports *exports,
                           struct ps_error *error)
{
    return ps_fail_placed(error,
                          "%s: no export matches %s, whose SHA-256 is %s (%s is for %s); leave only the one "
                          "you mean in the directory, and give --force to use it",
                          sources->exports_folder, sources->origin.image->path, sources->sha256->hex,
                          exports->items[0].id, exports->items[0].sha256.hex);
}

static bool read_exports(struct ps_inventory *inventory, const struct ps_sources *sources,
                         struct ps_error *error)
{
    struct ps_exports exports;
    bool ok = ps_exports_list(&exports, sources->exports_folder, error);
    const struct ps_export *export = ok ? choose_export(sources, &exports) : NULL;
    const bool matches = export && describes_image(sources, &export->sha256);
    if (ok && !matches && sources->needs_export && exports.damage.message[0])
        ok = ps_fail_placed(error, "%s", exports.damage.message);
    else if (export)
        ok = check_export(sources, export->path, &export->sha256, error) &&
             read_export(inventory, sources, export, error);
    else if (ok && sources->needs_export)
        ok = fail_no_export(sources, &exports, error);
    ps_exports_free(&exports);
    return ok;
}

// Lets each function of unknown size run to the next start, or to the end of its section.
static void stretch(struct ps_functions *table, const struct ps_image *image)
{
    for (size_t i = 0; i < table->count; i++) {
        struct ps_function *function = &table->items[i];
        const struct ps_section *section =
            function->size ? NULL : ps_image_section_at(image, function->start);
        const uint64_t next = i + 1 < table->count ? function[1].start : UINT64_MAX;
        if (section)
            function->size = PS_MIN(next, section->va + section->size) - function->start;
    }
}

static bool read_list(struct ps_inventory *inventory, const struct ps_sources *sources,
                      struct ps_error *error)
{
    const struct ps_image *image = sources->origin.image;
    struct ps_list list = {0};
    bool ok = ps_list_read(&list, sources->list, &sources->origin, error);
    if (ok && list.is_export)
        ok = check_export(sources, list.name, &list.sha256, error) &&
             ps_exports_annotate(list.name, sources->also_id, &list.functions, error);
    else if (ok && sources->also_id)
        ps_warn(error, "%s: has no translations for --also; only a JSON export has them", list.name);
    ok = ok && (!image || list.functions.count + list.labels.count == 0 ||
                ps_list_fit(&list, &sources->origin, sources->force, error));
    ok = ps_list_take(&list, &inventory->functions, error) && ok;
    ps_list_free(&list);
    if (image && sources->discovery == PS_DISCOVER_NOTHING)
        stretch(&inventory->functions, image);
    return ok;
}

// Gathers what the files beside the image say.
static bool read_listed(struct ps_inventory *inventory, const struct ps_sources *sources,
                        struct ps_error *error)
{
    *inventory = (struct ps_inventory){0};
    const bool ok = sources->list ? read_list(inventory, sources, error)
                                  : !sources->exports_folder || read_exports(inventory, sources, error);
    return ok && (sources->discovery == PS_DISCOVER_NOTHING ||
                  ps_debug_file_add(&inventory->functions, sources->origin.image, sources->symbols_folder,
                                    sources->images_folder, error));
}

bool ps_inventory_take(struct ps_inventory *inventory, const struct ps_sources *sources,
                       struct ps_error *error)
{
    bool ok = read_listed(inventory, sources, error);
    if (ok && sources->discovery != PS_DISCOVER_NOTHING) {
        inventory->code = ps_discover(sources->origin.image, &inventory->functions, error);
        ok = inventory->code != NULL;
    }
    if (!sources->keeps_mangling)
        ps_functions_demangle(&inventory->functions, error);
    return ok;
}

// These names take a process, so they cannot wait until they are met. The image's own join the listed ones.
static bool demangle_msvc(struct ps_functions *listed, const struct ps_image *image, struct ps_error *error)
{
    struct ps_functions own = {0};
    bool ok = true;
    for (size_t i = 0; ok && image->format == PS_IMAGE_PE && i < image->symbol_count; i++) {
        const struct ps_symbol *symbol = &image->symbols[i];
        const struct ps_function *holder = ps_functions_at(listed, symbol->va);
        if (symbol->name && symbol->name[0] == '?' && (i == 0 || symbol[-1].va != symbol->va) &&
            (!holder || holder->start == symbol->va))
            ok = ps_functions_add(&own, symbol->va, 0, ps_text_of(symbol->name), error);
    }
    ok = ps_functions_absorb(listed, &own, error) && ok;
    ps_functions_demangle_msvc(listed, error);
    return ok || ps_error_place(error, "%s", image->path);
}

struct ps_analysis *ps_inventory_analyse(const struct ps_sources *sources, char **export_id,
                                         struct ps_error *error)
{
    const struct ps_image *image = sources->origin.image;
    const bool waits = sources->discovery == PS_DISCOVER_ON_DEMAND && ps_analysis_can_wait(image);
    struct ps_inventory inventory;
    const bool ok = waits ? read_listed(&inventory, sources, error) &&
                                (sources->keeps_mangling || demangle_msvc(&inventory.functions, image, error))
                          : ps_inventory_take(&inventory, sources, error);
    *export_id = inventory.export_id;
    if (!ok) {
        ps_functions_free(&inventory.functions);
        return NULL;
    }
    if (waits)
        return ps_analysis_on_demand(image, inventory.functions,
                                     sources->keeps_mangling ? NULL : ps_function_demangle, error);
    struct ps_analysis *analysis = ps_analysis_of_whole(image, inventory.functions, inventory.code);
    if (inventory.code)
        ps_graph_follow_pointers(analysis);
    return analysis;
}
