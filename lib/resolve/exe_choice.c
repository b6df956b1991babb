// Choosing the exe's image. ps-resolve(1) gives the order in which it is sought.
#include "exe_choice.h"

#include "profstream/base/alloc.h"
#include "profstream/image/match.h"
#include "profstream/symbols/ghidra_exports.h"

static struct ps_module_file *chosen_with_hash(const struct ps_image_set *set, const struct ps_sha256 *sha256)
{
    for (size_t i = 0; i < set->chosen.count; i++)
        if (set->chosen.items[i]->image && ps_sha256_equal(&set->chosen.items[i]->sha256, sha256))
            return set->chosen.items[i];
    return NULL;
}

static const char *identity_of(const struct ps_exe *exe)
{
    return exe->module ? exe->module->identity : NULL;
}

static bool is_exe_or_its_dump(const struct ps_module_file *file, const struct ps_exe *exe)
{
    return ps_sha256_equal(&file->sha256, &exe->sha256) ||
           ps_image_is_dump_of(file->image, &exe->sha256, identity_of(exe),
                               exe->module ? exe->module->size : 0);
}

static struct ps_module_file *search(struct ps_image_set *set, const struct ps_wanted_image *wanted,
                                     struct ps_error *error)
{
    struct ps_module_file *file = chosen_with_hash(set, &wanted->sha256);
    if (file)
        return file;
    struct ps_image *image = ps_finder_open(set->finder, wanted, error);
    if (image)
        return ps_image_set_choose(set, image, set->options->images, error);
    const struct ps_error cause = *error;
    ps_fail_placed(error, "%s; put it there, or give --image", cause.message);
    return NULL;
}

// Without a hash from the capture, a lone export still says which image is meant.
static struct ps_module_file *search_by_export(struct ps_image_set *set, struct ps_error *error)
{
    struct ps_exports exports;
    struct ps_module_file *file = NULL;
    if (ps_exports_list(&exports, set->options->exports_folder, error)) {
        if (exports.count == 1)
            file = search(
                set, &(struct ps_wanted_image){"the exported program", .sha256 = exports.items[0].sha256},
                error);
        else
            ps_fail(error, "no #capture note says which program ran; give --image FILE");
    }
    ps_exports_free(&exports);
    return file;
}

// The file at the path is taken whatever its hash, so that the user hears why it is refused.
static struct ps_module_file *open_at_path(struct ps_image_set *set, const char *module_path,
                                           struct ps_error *error)
{
    char *path = ps_finder_unix_path(module_path);
    struct ps_module_file *file = NULL;
    for (size_t i = 0; !file && i < set->chosen.count; i++)
        if (set->chosen.items[i]->image && strcmp(set->chosen.items[i]->image->path, path) == 0)
            file = set->chosen.items[i];
    struct ps_image *image = file ? NULL : ps_image_open(path, error);
    free(path);
    if (image)
        file = ps_image_set_choose(set, image, set->options->images, error);
    if (!file) {
        const struct ps_error cause = *error;
        ps_fail_placed(error, "%s; the program was there when it ran, so give --image FILE, or --images DIR",
                       cause.message);
    }
    return file;
}

// `error` comes in holding the catalogue's complaint, if it had one.
static struct ps_module_file *find_unnamed(struct ps_image_set *set, const struct ps_exe *exe,
                                           const struct ps_dump *dump, struct ps_error *error)
{
    const struct ps_resolve_options *options = set->options;
    const char *path = exe->module ? exe->module->path : NULL;
    const bool has_hash = exe->sha256.hex[0];
    if (dump->image_id && options->images_folder)
        return search(
            set,
            &(struct ps_wanted_image){"the catalogued dump", .file_size = dump->size, .sha256 = dump->sha256},
            error);
    if (has_hash && set->catalogue && !dump->image_id && !path)
        return NULL;
    struct ps_module_file *file = path ? open_at_path(set, path, error) : NULL;
    if (has_hash && options->images_folder && !(file && is_exe_or_its_dump(file, exe))) {
        struct ps_module_file *copy =
            search(set,
                   &(struct ps_wanted_image){"the capture's exe",
                                             .loaded_size = identity_of(exe) ? exe->module->size : 0,
                                             .sha256 = exe->sha256, .identity = identity_of(exe)},
                   error);
        return copy ? copy : file;
    }
    if (path)
        return file;
    if (options->images_folder && options->exports_folder)
        return search_by_export(set, error);
    if (has_hash)
        ps_fail(error, "the program's code is needed: give --image FILE, or --images DIR to look for it");
    else
        ps_fail(error, "no #capture note says which program ran; give --image FILE");
    return NULL;
}

// Of the images that the user named, the one that is meant as the exe, though its hash does not show it.
static struct ps_module_file *find_named(const struct ps_image_set *set, const struct ps_exe *exe)
{
    struct ps_module_file *found = NULL;
    for (size_t i = set->chosen.count; i-- > 0;) {
        struct ps_module_file *file = set->chosen.items[i];
        if (!file->image)
            continue;
        if (exe->module && ps_module_file_is_named(file, ps_text_of(exe->module->name)))
            return file;
        if (!file->image->is_library)
            found = file;
    }
    return found;
}

static bool check_hash(const struct ps_image_set *set, const struct ps_exe *exe,
                       const struct ps_module_file *file, const struct ps_dump *dump, struct ps_error *error)
{
    const char *path = file->image->path;
    if (!exe->sha256.hex[0]) {
        ps_warn(error, "%s: could not check its hash: the stream has no #capture note with one", path);
        return true;
    }
    if (is_exe_or_its_dump(file, exe) || ps_sha256_equal(&file->sha256, &dump->sha256))
        return true;
    const bool force = set->options->force;
    ps_fail_placed(
        error, "%s: is not the program that ran: its SHA-256 is %s, and the capture's is %s%s%s; %s", path,
        file->sha256.hex, exe->sha256.hex, dump->image_id ? ", whose dump has " : "", dump->sha256.hex,
        force ? "going on, as --force says"
              : "give the right image, a --catalogue that lists this one as its dump, or --force");
    if (force)
        ps_warn(error, "%s", error->message);
    return force;
}

// Whoever names only libraries wants them as well as the exe, if the stream says where that is.
static struct ps_module_file *add_unnamed_exe(struct ps_image_set *set, const struct ps_exe *exe,
                                              struct ps_error *error)
{
    static const struct ps_image_choice unchosen = {0};
    struct ps_image *image = NULL;
    if (exe->module && exe->sha256.hex[0] && set->options->method == PS_METHOD_CHAIN)
        image = ps_finder_open(
            set->finder,
            &(struct ps_wanted_image){exe->module->name, exe->module->path, .sha256 = exe->sha256}, error);
    struct ps_module_file *file = image ? ps_image_set_choose(set, image, &unchosen, error) : NULL;
    if (!file) {
        if (!set->shows_all_modules)
            ps_warn(error,
                    "only libraries were named, so the exe counts as outside; add it with --image FILE");
        return NULL;
    }
    for (size_t i = 0; i < set->chosen.count; i++)
        set->chosen.items[i]->is_first = false;
    file->is_first = file->is_implied = true;
    return file;
}

// `error` says why the exe was not found. It is then sought like any other module, and reported if it is met.
static bool do_without(const struct ps_image_set *set, const struct ps_exe *exe, const struct ps_error *error)
{
    const char *list = set->options->images[0].functions;
    if (exe->is_optional && list)
        ps_warn(error, "%s: is not used: %s", list, error->message);
    return exe->is_optional;
}

bool ps_choose_exe(struct ps_image_set *set, const struct ps_exe *exe, struct ps_module_file **file,
                   struct ps_dump *dump, struct ps_error *error)
{
    *dump = (struct ps_dump){0};
    if (set->catalogue && exe->sha256.hex[0])
        ps_catalogue_find(set->catalogue, &exe->sha256, dump, error);
    if (!set->options->images[0].path) {
        *file = find_unnamed(set, exe, dump, error);
        return *file ? check_hash(set, exe, *file, dump, error) : do_without(set, exe, error);
    }
    *file = chosen_with_hash(set, &dump->sha256);
    if (!*file)
        *file = chosen_with_hash(set, &exe->sha256);
    if (!*file)
        *file = find_named(set, exe);
    if (!*file)
        *file = add_unnamed_exe(set, exe, error);
    return !*file || check_hash(set, exe, *file, dump, error);
}
