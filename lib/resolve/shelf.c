// Finding the image that holds the code of the exe that ran, and refusing any other.
#include "shelf.h"

#include "profstream/base/alloc.h"
#include "profstream/base/folder.h"
#include "profstream/symbols/ghidra_exports.h"

static struct ps_program *shelve(struct ps_shelf *shelf, struct ps_program *program)
{
    if (!program)
        return NULL;
    program->is_first = program->choice == shelf->options->images;
    shelf->programs =
        ps_grow(shelf->programs, &shelf->capacity, shelf->count + 1, sizeof(struct ps_program *));
    return shelf->programs[shelf->count++] = program;
}

bool ps_shelf_open(struct ps_shelf *shelf, const struct ps_resolve_options *options, struct ps_error *error)
{
    *shelf = (struct ps_shelf){.options = options};
    if (options->catalogue_folder &&
        !(shelf->catalogue = ps_catalogue_open(options->catalogue_folder, error)))
        return false;
    for (size_t i = 0; i < options->image_count; i++) {
        const struct ps_image_choice *choice = &options->images[i];
        if (choice->path && !shelve(shelf, ps_program_open(choice->path, choice, error)))
            return false;
    }
    return true;
}

void ps_shelf_close(struct ps_shelf *shelf)
{
    for (size_t i = 0; i < shelf->count; i++)
        ps_program_destroy(shelf->programs[i]);
    free(shelf->programs);
    ps_catalogue_destroy(shelf->catalogue);
}

static struct ps_program *shelved(const struct ps_shelf *shelf, const struct ps_sha256 *sha256)
{
    for (size_t i = 0; i < shelf->count; i++) {
        const struct ps_sha256 own = shelf->programs[i]->sha256;
        if (ps_sha256_equal(&own, sha256))
            return shelf->programs[i];
    }
    return NULL;
}

// Looks under the images folder for a file with this hash, and of this size unless that is 0.
static struct ps_program *search(struct ps_shelf *shelf, const struct ps_sha256 *sha256, uint64_t size,
                                 const char *what, struct ps_error *error)
{
    const char *path = shelf->options->images_folder;
    struct ps_program *found = shelved(shelf, sha256);
    struct ps_folder folder = {0};
    const bool listed = found || ps_folder_list(&folder, path, true, error);
    for (size_t i = 0; listed && !found && i < folder.count; i++) {
        if (size && folder.files[i].size != size)
            continue;
        // A file is hashed only if it opens as an image.
        struct ps_program *program = ps_program_open(folder.files[i].path, shelf->options->images, error);
        if (program && ps_sha256_equal(&program->sha256, sha256))
            found = shelve(shelf, program);
        else
            ps_program_destroy(program);
    }
    ps_folder_free(&folder);
    if (listed && !found)
        ps_fail_placed(error, "%s: holds no image with the SHA-256 of %s, %s; put it there, or give --image",
                       path, what, sha256->hex);
    return found;
}

// Without a hash from the capture, a lone export still says which image is meant.
static struct ps_program *search_by_export(struct ps_shelf *shelf, struct ps_error *error)
{
    struct ps_exports exports;
    struct ps_program *found = NULL;
    if (ps_exports_list(&exports, shelf->options->exports_folder, error)) {
        if (exports.count == 1)
            found = search(shelf, &exports.items[0].sha256, 0, "the exported program", error);
        else
            ps_fail(error, "no #capture line says which program ran; give --image FILE");
    }
    ps_exports_free(&exports);
    return found;
}

static struct ps_program *open_at_path(struct ps_shelf *shelf, const char *path, struct ps_error *error)
{
    for (size_t i = 0; i < shelf->count; i++)
        if (strcmp(shelf->programs[i]->image->path, path) == 0)
            return shelf->programs[i];
    struct ps_program *program = shelve(shelf, ps_program_open(path, shelf->options->images, error));
    if (!program) {
        const struct ps_error cause = *error;
        ps_fail_placed(error, "%s; the program was there when it ran, so give --image FILE", cause.message);
    }
    return program;
}

// `error` comes in holding the catalogue's complaint, if it had one.
static struct ps_program *find_unnamed(struct ps_shelf *shelf, const struct ps_exe *exe,
                                       const struct ps_dump *dump, struct ps_error *error)
{
    const struct ps_resolve_options *options = shelf->options;
    const char *path = exe->module ? exe->module->path : NULL;
    const bool has_hash = exe->sha256.hex[0];
    if (dump->image_id && options->images_folder)
        return search(shelf, &dump->sha256, dump->size, "the catalogued dump", error);
    if (has_hash && shelf->catalogue && !dump->image_id && !path)
        return NULL;
    struct ps_program *found = path ? open_at_path(shelf, path, error) : NULL;
    if (has_hash && options->images_folder && !(found && ps_sha256_equal(&found->sha256, &exe->sha256))) {
        struct ps_program *copy = search(shelf, &exe->sha256, 0, "the capture's exe", error);
        return copy ? copy : found;
    }
    if (path)
        return found;
    if (options->images_folder && options->exports_folder)
        return search_by_export(shelf, error);
    ps_fail(error, has_hash
                       ? "the program's code is needed: give --image FILE, or --images DIR to look for it"
                       : "no #capture line says which program ran; give --image FILE");
    return NULL;
}

// Of the images that the user named, the one that is meant as the exe, though its hash does not show it.
static struct ps_program *find_named(const struct ps_shelf *shelf, const struct ps_exe *exe)
{
    struct ps_program *found = NULL;
    for (size_t i = shelf->count; i-- > 0;) {
        struct ps_program *program = shelf->programs[i];
        if (exe->module && ps_program_is_named(program, ps_text_of(exe->module->name)))
            return program;
        if (!program->image->is_library)
            found = program;
    }
    return found;
}

static bool check_hash(const struct ps_shelf *shelf, const struct ps_exe *exe,
                       const struct ps_program *program, const struct ps_dump *dump, struct ps_error *error)
{
    const char *path = program->image->path;
    if (!exe->sha256.hex[0]) {
        ps_warn(error, "%s: could not check its hash: the stream has no #capture line with one", path);
        return true;
    }
    if (ps_sha256_equal(&program->sha256, &exe->sha256) || ps_sha256_equal(&program->sha256, &dump->sha256))
        return true;
    const bool force = shelf->options->force;
    ps_fail_placed(
        error, "%s: is not the program that ran: its SHA-256 is %s, and the capture's is %s%s%s; %s", path,
        program->sha256.hex, exe->sha256.hex, dump->image_id ? ", whose dump has " : "", dump->sha256.hex,
        force ? "going on, as --force says"
              : "give the right image, a --catalogue that lists this one as its dump, or --force");
    if (force)
        ps_warn(error, "%s", error->message);
    return force;
}

// Whoever names only libraries wants them as well as the exe, if the stream says where that is.
static struct ps_program *add_unnamed_exe(struct ps_shelf *shelf, const struct ps_exe *exe,
                                          struct ps_error *error)
{
    static const struct ps_image_choice unchosen = {0};
    const bool has_path = exe->module && exe->module->path && shelf->options->method == PS_METHOD_CHAIN;
    struct ps_program *program = has_path ? ps_program_open(exe->module->path, &unchosen, error) : NULL;
    if (!program || !ps_sha256_equal(&program->sha256, &exe->sha256)) {
        ps_program_destroy(program);
        ps_warn(error, "only libraries were named, so the exe counts as outside; add it with --image FILE");
        return NULL;
    }
    for (size_t i = 0; i < shelf->count; i++)
        shelf->programs[i]->is_first = false;
    shelve(shelf, program)->is_first = program->is_unasked = true;
    return program;
}

bool ps_shelf_find_exe(struct ps_shelf *shelf, const struct ps_exe *exe, struct ps_program **program,
                       struct ps_dump *dump, struct ps_error *error)
{
    *dump = (struct ps_dump){0};
    if (shelf->catalogue && exe->sha256.hex[0])
        ps_catalogue_find(shelf->catalogue, &exe->sha256, dump, error);
    if (!shelf->options->images[0].path) {
        *program = find_unnamed(shelf, exe, dump, error);
        if (!*program)
            return false;
    } else if (!(*program = shelved(shelf, &dump->sha256)) && !(*program = shelved(shelf, &exe->sha256))) {
        *program = find_named(shelf, exe);
        *program = *program ? *program : add_unnamed_exe(shelf, exe, error);
    }
    return !*program || check_hash(shelf, exe, *program, dump, error);
}
