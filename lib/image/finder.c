// Finding a module's file at its path, in the Wine prefix, or in a folder of images.
#include "profstream/image/finder.h"

#include "profstream/base/alloc.h"
#include "profstream/base/folder.h"
#include "profstream/base/map.h"
#include "profstream/image/match.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#ifdef __linux__
#include <link.h>
#include <sys/auxv.h>
#endif

struct ps_finder {
    const char *folder;
    FILE *vdso; // our own, once it is wanted
    bool is_listed;
    struct ps_error listing_failure; // with an empty message if there was none
    struct ps_folder listing;
    struct ps_map *first_by_name; // by lower-case name; each value is one more than an index into the listing
    size_t *next_of_name;         // the same, for each file's next namesake
};

struct ps_finder *ps_finder_create(const char *folder)
{
    struct ps_finder *finder = ps_alloc(1, sizeof *finder);
    finder->folder = folder;
    finder->first_by_name = ps_map_create(sizeof(size_t));
    return finder;
}

void ps_finder_destroy(struct ps_finder *finder)
{
    if (!finder)
        return;
    if (finder->vdso)
        fclose(finder->vdso);
    ps_folder_free(&finder->listing);
    ps_map_destroy(finder->first_by_name);
    free(finder->next_of_name);
    free(finder);
}

char *ps_finder_unix_path(const char *path)
{
    struct ps_text rest = ps_text_of(path);
    ps_text_skip(&rest, "\\\\?\\");
    if (rest.length < 3 || rest.bytes[1] != ':' || rest.bytes[2] != '\\')
        return ps_text_copy(ps_text_of(path));
    // Wine keeps a link for each drive, such as `c:`, in the prefix's dosdevices.
    const char *prefix = getenv("WINEPREFIX"), *home = getenv("HOME");
    struct ps_buffer unix_path = {0};
    if (prefix && *prefix)
        ps_buffer_format(&unix_path, "%s/dosdevices", prefix);
    else
        ps_buffer_format(&unix_path, "%s/.wine/dosdevices", home ? home : "");
    for (struct ps_text part; ps_text_split(&rest, '\\', &part);)
        ps_folder_add_name(&unix_path, part);
    ps_buffer_string(&unix_path);
    return unix_path.bytes;
}

static bool agrees(const struct ps_image *image, const struct ps_wanted_image *wanted, struct ps_error *error)
{
    if (ps_image_is_dump_of(image, &wanted->sha256, wanted->identity, wanted->loaded_size))
        return true;
    if (wanted->loaded_size && !ps_image_has_size(image, wanted->loaded_size))
        return ps_fail_placed(error,
                              "%s: is another build: it takes 0x%" PRIx64
                              " bytes when loaded, and the one that ran took 0x%" PRIx64,
                              image->path, image->size, wanted->loaded_size);
    if (!wanted->sha256.hex[0])
        return ps_image_is_build(image, wanted->identity, wanted->loaded_size, error);
    struct ps_sha256 sha256;
    if (!ps_image_sha256(image, &sha256, error))
        return false;
    return ps_sha256_equal(&sha256, &wanted->sha256) ||
           ps_fail_placed(error,
                          "%s: is not the image that was sampled: its SHA-256 is %s, and the stream has %s",
                          image->path, sha256.hex, wanted->sha256.hex);
}

static struct ps_image *try_file(const char *path, const struct ps_wanted_image *wanted,
                                 struct ps_error *error)
{
    // A file is hashed only if it opens as an image.
    struct ps_image *image = ps_image_open(path, error);
    if (image && agrees(image, wanted, error))
        return image;
    ps_image_destroy(image);
    return NULL;
}

static size_t *first_with_name(struct ps_finder *finder, struct ps_text name)
{
    struct ps_buffer lower = {0};
    ps_buffer_add_lower(&lower, name);
    size_t *first = ps_map_at(finder->first_by_name, ps_buffer_text(&lower));
    ps_buffer_free(&lower);
    return first;
}

static bool list_folder(struct ps_finder *finder, struct ps_error *error)
{
    if (!finder->is_listed &&
        ps_folder_list(&finder->listing, finder->folder, true, &finder->listing_failure)) {
        finder->listing_failure.message[0] = '\0';
        finder->next_of_name = ps_alloc(finder->listing.count, sizeof(size_t));
        for (size_t i = finder->listing.count; i-- > 0;) {
            size_t *first =
                first_with_name(finder, ps_text_basename(ps_text_of(finder->listing.files[i].path)));
            finder->next_of_name[i] = *first;
            *first = i + 1;
        }
    }
    finder->is_listed = true;
    return !finder->listing_failure.message[0] ||
           ps_fail_placed(error, "%s", finder->listing_failure.message);
}

static struct ps_image *search_by_hash(const struct ps_finder *finder, const struct ps_wanted_image *wanted,
                                       struct ps_error *error)
{
    struct ps_image *image = NULL;
    for (size_t i = 0; !image && i < finder->listing.count; i++)
        if (!wanted->file_size || finder->listing.files[i].size == wanted->file_size)
            image = try_file(finder->listing.files[i].path, wanted, error);
    if (!image)
        ps_fail_placed(error, "%s: holds no image with the SHA-256 of %s, %s", finder->folder, wanted->name,
                       wanted->sha256.hex);
    return image;
}

static struct ps_image *search_by_name(struct ps_finder *finder, const struct ps_wanted_image *wanted,
                                       struct ps_error *error)
{
    struct ps_image *image = NULL;
    for (size_t next = *first_with_name(finder, ps_text_of(wanted->name)); !image && next;
         next = finder->next_of_name[next - 1])
        image = try_file(finder->listing.files[next - 1].path, wanted, error);
    return image;
}

struct ps_image *ps_finder_open_unpacked(struct ps_finder *finder, const struct ps_wanted_image *wanted)
{
    struct ps_error ignored = {0};
    if (!finder->folder || !(wanted->identity || wanted->sha256.hex[0]) || !list_folder(finder, &ignored))
        return NULL;
    for (size_t next = *first_with_name(finder, ps_text_of(wanted->name)); next;
         next = finder->next_of_name[next - 1]) {
        struct ps_image *image = ps_image_open(finder->listing.files[next - 1].path, &ignored);
        if (image && ps_image_is_unpacked(image) &&
            ps_image_is_dump_of(image, &wanted->sha256, wanted->identity, wanted->loaded_size))
            return image;
        ps_image_destroy(image);
    }
    return NULL;
}

// The vdso is the kernel's code in every process. It has no file, but the same kernel gives us the same one.
// Returns a temporary file that holds this process's vdso, or NULL if it has none.
#ifdef __linux__
static FILE *copy_own_vdso(void)
{
    const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR); // NOLINT(performance-no-int-to-ptr)
    FILE *copy = header ? tmpfile() : NULL;
    if (!copy)
        return NULL;
    // The kernel maps the whole file, which ends with its section headers.
    const size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    if (fwrite(header, size, 1, copy) == 1 && fflush(copy) == 0)
        return copy;
    fclose(copy);
    return NULL;
}
#else
static FILE *copy_own_vdso(void)
{
    return NULL;
}
#endif

static struct ps_image *try_own_vdso(struct ps_finder *finder, const struct ps_wanted_image *wanted)
{
    if (wanted->path || !wanted->identity || strcmp(wanted->name, "vdso") != 0)
        return NULL;
    if (!finder->vdso)
        finder->vdso = copy_own_vdso();
    if (!finder->vdso)
        return NULL;
    char *path = ps_format("/dev/fd/%d", fileno(finder->vdso));
    struct ps_image *image = try_file(path, wanted, &(struct ps_error){0});
    free(path);
    return image;
}

static struct ps_image *search_prefix(const struct ps_wanted_image *wanted)
{
    static const char *const directories[] = {"syswow64", "system32"};
    struct ps_image *image = NULL;
    for (size_t i = 0; !image && i < PS_COUNT(directories) && !strpbrk(wanted->name, "/\\"); i++) {
        char *windows_path = ps_format("c:\\windows\\%s\\%s", directories[i], wanted->name);
        char *path = ps_finder_unix_path(windows_path);
        image = try_file(path, wanted, &(struct ps_error){0});
        free(path);
        free(windows_path);
    }
    return image;
}

struct ps_image *ps_finder_open(struct ps_finder *finder, const struct ps_wanted_image *wanted,
                                struct ps_error *error)
{
    struct ps_image *image = ps_finder_open_unpacked(finder, wanted);
    if (!image)
        image = try_own_vdso(finder, wanted);
    if (image)
        return image;
    char *path = wanted->path ? ps_finder_unix_path(wanted->path) : NULL;
    if (path)
        image = try_file(path, wanted, error);
    else
        ps_fail_placed(error, "the stream does not say where its file is");
    if (!image && finder->folder && list_folder(finder, error)) {
        if (wanted->sha256.hex[0])
            image = search_by_hash(finder, wanted, error);
        else
            image = search_by_name(finder, wanted, error);
    }
    if (!image && !path && wanted->may_be_in_prefix)
        image = search_prefix(wanted);
    if (!image && wanted->accepts_other_build) {
        image = path ? ps_image_open(path, error) : NULL;
        if (!image && finder->folder)
            image = search_by_name(finder, &(struct ps_wanted_image){.name = wanted->name}, error);
    }
    free(path);
    return image;
}
