// Finding an outside module's file, and reading its functions when an IP first lands there.
#include "outside_names.h"

#include "profstream/analysis/discover.h"
#include "profstream/base/alloc.h"
#include "profstream/base/folder.h"
#include "profstream/base/map.h"
#include "profstream/symbols/demangle.h"

enum {
    FULL_BYTES = 128 << 20,
    MAX_DECODED_BYTES = 32 << 20, // a graphics driver is not worth the wait
};

struct library {
    uint64_t base;
    struct ps_functions functions;
};

struct ps_outside_names {
    const struct ps_resolve_options *options;
    struct ps_folder folder;
    bool is_listed;
    struct ps_map *libraries; // by size, name and path
    size_t bytes;
};

struct ps_outside_names *ps_outside_names_create(const struct ps_resolve_options *options)
{
    struct ps_outside_names *names = ps_alloc(1, sizeof *names);
    names->options = options;
    names->libraries = ps_map_create(sizeof(struct library));
    return names;
}

static void forget(struct ps_outside_names *names)
{
    for (uint32_t id = 0; id < ps_map_count(names->libraries); id++)
        ps_functions_free(&((struct library *)ps_map_value(names->libraries, id))->functions);
    ps_map_clear(names->libraries);
    names->bytes = 0;
}

void ps_outside_names_destroy(struct ps_outside_names *names)
{
    forget(names);
    ps_map_destroy(names->libraries);
    ps_folder_free(&names->folder);
    free(names);
}

static struct ps_image *open_if_it_fits(const char *path, const struct ps_module *module)
{
    struct ps_image *image = ps_image_open(path, &(struct ps_error){0});
    if (image && ps_image_has_size(image, module->size))
        return image;
    ps_image_destroy(image);
    return NULL;
}

static struct ps_image *find_file(struct ps_outside_names *names, const struct ps_module *module,
                                  const struct ps_error *error)
{
    const char *folder = names->options->images_folder;
    struct ps_image *image = module->path ? open_if_it_fits(module->path, module) : NULL;
    if (image || !folder)
        return image;
    struct ps_error failure = {0};
    if (!names->is_listed && !ps_folder_list(&names->folder, folder, true, &failure))
        ps_warn(error, "%s", failure.message);
    names->is_listed = true;
    for (size_t i = 0; !image && i < names->folder.count; i++)
        if (ps_text_is_nocase(ps_text_basename(ps_text_of(names->folder.files[i].path)), module->name))
            image = open_if_it_fits(names->folder.files[i].path, module);
    return image;
}

// An export says where a function starts. Without an unwind record, only its code says where it ends.
static bool needs_decoding(const struct ps_image *image, const struct ps_functions *table)
{
    uint64_t code_bytes = 0;
    for (size_t i = 0; i < image->section_count; i++)
        code_bytes += image->sections[i].is_executable ? image->sections[i].size : 0;
    for (size_t i = 0; code_bytes <= MAX_DECODED_BYTES && i < table->count; i++)
        if (table->items[i].name && !table->items[i].size)
            return true;
    return false;
}

static bool read_functions(const struct ps_image *image, struct ps_functions *table)
{
    struct ps_error ignored = {0};
    ps_image_read_tables(image);
    for (size_t i = 0; i < image->symbol_count; i++) {
        const struct ps_symbol *symbol = &image->symbols[i];
        if (!ps_functions_add(table, symbol->va, symbol->size, ps_text_of(symbol->name), &ignored))
            return false;
    }
    ps_functions_sort(table);
    if (!needs_decoding(image, table))
        return true;
    struct ps_code *code = ps_discover_scan(image, table, &ignored);
    const bool ok = code && ps_discover_functions(code, table, &ignored);
    ps_code_destroy(code);
    return ok;
}

static void load(struct ps_outside_names *names, const struct ps_module *module, struct library *library,
                 const struct ps_error *error)
{
    struct ps_image *image = find_file(names, module, error);
    struct ps_functions *table = &library->functions;
    if (image && read_functions(image, table))
        library->base = image->base;
    else
        ps_functions_free(table);
    ps_image_destroy(image);
    if (!names->options->keeps_mangling)
        ps_functions_demangle(table, error);
    for (size_t i = 0; i < table->count; i++)
        names->bytes += sizeof *table->items + ps_text_of(table->items[i].name).length +
                        ps_text_of(table->items[i].symbol).length;
}

const struct ps_function *ps_outside_names_at(struct ps_outside_names *names, const struct ps_module *module,
                                              uint64_t offset, const struct ps_error *error)
{
    struct ps_buffer key = {0};
    ps_buffer_add(&key, PS_KEY(module->size));
    ps_buffer_format(&key, "%s/%s", module->name, module->path ? module->path : "");
    const bool is_new = ps_map_find(names->libraries, ps_buffer_text(&key)) == PS_NO_ID;
    if (is_new && names->bytes + ps_map_bytes(names->libraries) > FULL_BYTES)
        forget(names);
    struct library *library = ps_map_at(names->libraries, ps_buffer_text(&key));
    ps_buffer_free(&key);
    if (is_new)
        load(names, module, library, error);
    const struct ps_function *function = ps_functions_at(&library->functions, library->base + offset);
    return function && function->name ? function : NULL;
}
