// Listing the files in a directory.
#include "profstream/base/folder.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"
#include "profstream/base/map.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

struct walk {
    struct ps_folder *found;
    struct ps_map *folders; // by device and inode, in the order to visit them; each value is a path
    bool deep;
};

// Takes over `path`.
static void visit(struct walk *walk, char *path, bool enters)
{
    struct stat status;
    const bool exists = stat(path, &status) == 0;
    if (exists && S_ISREG(status.st_mode)) {
        struct ps_folder *found = walk->found;
        found->files = ps_grow(found->files, &found->capacity, found->count + 1, sizeof *found->files);
        found->files[found->count++] = (struct ps_folder_file){path, (uint64_t)status.st_size};
        return;
    }
    if (exists && enters && S_ISDIR(status.st_mode)) {
        const uint64_t identity[] = {status.st_dev, status.st_ino};
        char **known = ps_map_at(walk->folders, PS_KEY(identity));
        if (!*known) {
            *known = path;
            return;
        }
    }
    free(path);
}

static bool is_past_limit(const struct walk *walk)
{
    return walk->found->count + ps_map_count(walk->folders) > PS_MAX_FOLDER_FILES;
}

static void read_folder(struct walk *walk, const char *path)
{
    DIR *folder = opendir(path);
    const char *slash = ps_text_ends(ps_text_of(path), "/") ? "" : "/";
    for (const struct dirent *entry; folder && !is_past_limit(walk) && (entry = readdir(folder));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            visit(walk, ps_format("%s%s%s", path, slash, entry->d_name), walk->deep);
    if (folder)
        closedir(folder);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct ps_folder_file *)a)->path, ((const struct ps_folder_file *)b)->path);
}

bool ps_folder_list(struct ps_folder *folder, const char *path, bool deep, struct ps_error *error)
{
    *folder = (struct ps_folder){0};
    DIR *top = opendir(path);
    if (!top)
        return ps_fail_errno(error, path);
    closedir(top);

    struct walk walk = {folder, ps_map_create(sizeof(char *)), deep};
    visit(&walk, ps_text_copy(ps_text_of(path)), true);
    for (uint32_t id = 0; id < ps_map_count(walk.folders); id++) {
        char *next = *(char **)ps_map_value(walk.folders, id);
        read_folder(&walk, next);
        free(next);
    }
    const bool ok = !is_past_limit(&walk) || ps_fail_placed(error,
                                                            "%s: holds more files than the limit of %d; "
                                                            "name a smaller directory",
                                                            path, PS_MAX_FOLDER_FILES);
    ps_map_destroy(walk.folders);
    ps_sort(folder->files, folder->count, sizeof *folder->files, compare_paths);
    return ok;
}

void ps_folder_add_name(struct ps_buffer *path, struct ps_text name)
{
    const size_t folder_length = path->length;
    DIR *folder = opendir(ps_buffer_string(path));
    ps_buffer_add_byte(path, '/');
    ps_buffer_add(path, name);
    if (!folder)
        return;
    const bool exists = access(ps_buffer_string(path), F_OK) == 0;
    for (const struct dirent *entry; !exists && (entry = readdir(folder));)
        if (ps_text_is_nocase(name, entry->d_name))
            memcpy(path->bytes + folder_length + 1, entry->d_name, name.length);
    closedir(folder);
}

void ps_folder_free(struct ps_folder *folder)
{
    for (size_t i = 0; i < folder->count; i++)
        free(folder->files[i].path);
    free(folder->files);
    *folder = (struct ps_folder){0};
}
