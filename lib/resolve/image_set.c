// Opening the images that the user named, and finding the others when a sample needs them.
#include "image_set.h"

#include "code_check.h"
#include "profstream/base/alloc.h"

#include <unistd.h>

static void append(struct ps_file_list *list, struct ps_module_file *file)
{
    list->items = ps_grow(list->items, &list->capacity, list->count + 1, sizeof(struct ps_module_file *));
    list->items[list->count++] = file;
}

static struct ps_module_file *add_file(struct ps_image_set *set, const struct ps_image_choice *choice)
{
    struct ps_module_file *file = ps_alloc(1, sizeof *file);
    file->id = (uint32_t)set->all.count;
    file->choice = choice;
    pthread_mutex_init(&file->lock, NULL);
    file->is_first = choice == set->options->images;
    append(&set->all, file);
    return file;
}

struct ps_module_file *ps_image_set_choose(struct ps_image_set *set, struct ps_image *image,
                                           const struct ps_image_choice *choice, struct ps_error *error)
{
    struct ps_module_file *file = add_file(set, choice);
    if (!ps_module_file_adopt(file, image, error))
        return NULL;
    append(&set->chosen, file);
    return file;
}

static bool open_named(struct ps_image_set *set, const struct ps_image_choice *choice, struct ps_error *error)
{
    if (choice->path[0] && !strchr(choice->path, '/') && access(choice->path, F_OK) != 0) {
        append(&set->chosen, add_file(set, choice));
        return true;
    }
    struct ps_image *image = ps_image_open(choice->path, error);
    return image && ps_image_set_choose(set, image, choice, error);
}

bool ps_image_set_open(struct ps_image_set *set, const struct ps_resolve_options *options,
                       struct ps_error *error)
{
    *set = (struct ps_image_set){.options = options,
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .finder = ps_finder_create(options->images_folder),
                                 .warned = ps_map_create(0),
                                 .found = ps_map_create(sizeof(struct ps_module_file *))};
    if (options->catalogue_folder && !(set->catalogue = ps_catalogue_open(options->catalogue_folder, error)))
        return false;
    set->lists = ps_module_lists_create(options->module_lists, options->module_list_count, error);
    if (!set->lists)
        return false;
    for (size_t i = 0; i < options->image_count; i++)
        if (options->images[i].path && !open_named(set, &options->images[i], error))
            return false;
    return true;
}

void ps_image_set_close(struct ps_image_set *set)
{
    for (size_t i = 0; i < set->all.count; i++)
        ps_module_file_destroy(set->all.items[i]);
    free(set->all.items);
    free(set->chosen.items);
    ps_map_destroy(set->warned);
    ps_map_destroy(set->found);
    pthread_mutex_destroy(&set->lock);
    ps_finder_destroy(set->finder);
    ps_module_lists_destroy(set->lists);
    ps_catalogue_destroy(set->catalogue);
}

// The one way from a module to its file, whether the user named the module, gave it a list, or did neither.
// The image may be of another build.
static bool seek(struct ps_image_set *set, struct ps_module_file *file, const struct ps_module *module,
                 struct ps_error *error)
{
    const struct ps_wanted_image wanted = {module->name,
                                           module->path,
                                           .loaded_size = module->size,
                                           .identity = module->identity,
                                           .may_be_in_prefix = set->shows_all_modules,
                                           .accepts_other_build = module->identity != NULL};
    struct ps_image *image = ps_finder_open(set->finder, &wanted, error);
    return image && ps_module_file_adopt(file, image, error);
}

bool ps_image_set_choose_listed(struct ps_image_set *set, const struct ps_module *module,
                                struct ps_error *error)
{
    static const struct ps_image_choice by_list = {.path = ""};
    const struct ps_text name = ps_text_of(module->name);
    if (set->options->module_list_count == 0)
        return true;
    for (size_t i = 0; i < set->chosen.count; i++)
        if (ps_module_file_is_named(set->chosen.items[i], name))
            return true;
    struct ps_module_list list;
    if (!ps_module_lists_find(set->lists, name, &list, error))
        return false;
    if (!list.path)
        return true;
    struct ps_module_file *file = add_file(set, &by_list);
    struct ps_error failure = {.warn = error->warn};
    if (!seek(set, file, module, &failure))
        ps_warn(error, "%s: is not used, because the file of %s is not to be had: %s; give --images DIR",
                list.path, module->name, failure.message);
    if (file->image && file->image->is_library)
        append(&set->chosen, file);
    else
        ps_module_file_destroy(set->all.items[--set->all.count]);
    return true;
}

bool ps_image_set_find_list(struct ps_image_set *set, struct ps_module_file *file, struct ps_error *error)
{
    // A dump has another name than its module, and the user may give either.
    const struct ps_text names[] = {ps_text_of(file->module),
                                    ps_text_basename(ps_text_of(file->image->path))};
    struct ps_module_list list = {0};
    for (size_t i = 0; !list.path && i < PS_COUNT(names); i++)
        if (!ps_module_lists_find(set->lists, names[i], &list, error))
            return false;
    const char *own = file->choice->functions;
    file->list = own ? own : list.path;
    return !own || !list.is_explicit ||
           ps_fail_placed(error, "%s and %s are both lists for %s; give one", own, list.path, file->module);
}

bool ps_image_set_open_waiting(struct ps_image_set *set, struct ps_module_file *file,
                               const struct ps_module *module, struct ps_error *error)
{
    if (seek(set, file, module, error))
        return true;
    const struct ps_error cause = *error;
    return ps_fail_placed(error,
                          "%s: No such file or directory, and the module's own file is not to be had: %s",
                          file->choice->path, cause.message);
}

bool ps_image_set_prefer_dump(struct ps_image_set *set, struct ps_module_file *file,
                              const struct ps_module *module, const struct ps_sha256 *sha256,
                              struct ps_error *error)
{
    if (!module || file->analysis || file->image->dump_of || file->image->is_raw_dump)
        return true;
    // A file with another hash is the user's own choice, such as a dump that another tool made.
    if (sha256->hex[0] && !ps_sha256_equal(sha256, &file->sha256))
        return true;
    const struct ps_wanted_image wanted = {module->name, .loaded_size = module->size, .sha256 = *sha256,
                                           .identity = module->identity};
    struct ps_image *dump = ps_finder_open_unpacked(set->finder, &wanted);
    return !dump || ps_module_file_adopt(file, dump, error);
}

bool ps_image_set_fail_waiting(const struct ps_module_file *file, struct ps_error *error)
{
    return ps_fail_placed(error, "%s: No such file or directory, and the stream has no module of that name",
                          file->choice->path);
}

static struct ps_module_file *find(struct ps_image_set *set, const struct ps_module *module,
                                   struct ps_error *error)
{
    struct ps_buffer key = {0};
    ps_buffer_add(&key, PS_KEY(module->size));
    const char *const parts[] = {module->identity, module->name, module->path};
    for (size_t i = 0; i < PS_COUNT(parts); i++) {
        ps_buffer_add(&key, ps_text_of(parts[i]));
        ps_buffer_add_byte(&key, '/');
    }
    struct ps_module_file **known = ps_map_at(set->found, ps_buffer_text(&key));
    ps_buffer_free(&key);
    if (*known)
        return *known;
    if (set->all.count >= PS_MAX_MODULE_FILES || ps_map_bytes(set->found) > PS_MAX_TABLE_BYTES) {
        ps_fail(error, "more different modules than the limit of %d", PS_MAX_MODULE_FILES);
        return NULL;
    }
    struct ps_module_file *file = *known = add_file(set, NULL);
    file->module = ps_text_copy(ps_text_of(module->name));
    struct ps_error failure = {.warn = error->warn};
    if (seek(set, file, module, &failure) && !ps_check_build(set, file->image, module, &failure)) {
        file->is_known_rebuilt = true;
        ps_image_destroy(file->image);
        file->image = NULL;
    }
    if (!file->image)
        file->problem = ps_text_copy(ps_text_of(failure.message));
    return file;
}

struct ps_module_file *ps_image_set_find(struct ps_image_set *set, const struct ps_module *module,
                                         struct ps_error *error)
{
    pthread_mutex_lock(&set->lock);
    struct ps_module_file *file = find(set, module, error);
    pthread_mutex_unlock(&set->lock);
    return file;
}

static void analyse(struct ps_image_set *set, struct ps_module_file *file, const struct ps_error *error)
{
    if (file->analysis || file->problem)
        return;
    struct ps_error failure = {.warn = error->warn};
    // A hash takes the whole file to be read. Only exports, and a label without a build id, need one.
    const bool needs_hash = set->shows_all_modules && (set->options->exports_folder || !file->build_id);
    const bool is_hashed = !needs_hash || ps_sha256_of_file(file->image->path, &file->sha256, &failure);
    if (!is_hashed || !ps_module_file_analyse(file, set->options, set->has_offsets, false, NULL, &failure))
        file->problem = ps_text_copy(ps_text_of(failure.message));
}

void ps_image_set_analyse(struct ps_image_set *set, struct ps_module_file *file, const struct ps_error *error)
{
    pthread_mutex_lock(&file->lock);
    analyse(set, file, error);
    pthread_mutex_unlock(&file->lock);
}
