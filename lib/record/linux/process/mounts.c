// Finding where a file that a process sees in its container lies outside it.
//
// A container is mostly made of bind mounts. Its table of mounts says which part of which file system each
// one shows, and ours says where we see that file system:
//
//     the container has /steam/runtime of device 8:2 at /usr, and we have / of 8:2 at /home,
//     so its /usr/lib/libc.so is our /home/steam/runtime/lib/libc.so
//
// Mounts can hide one another, so every such path is only a guess until it proves to be the same file.
#include "mounts.h"

#include "proc.h"

#include "profstream/base/alloc.h"

#include <sys/stat.h>
#include <unistd.h>

struct mount {
    struct ps_text device;
    struct ps_text root, point; // the folder of the file system, and where it appears; both escaped
};

// Takes the next line of a mountinfo file, as proc(5) describes it.
static bool next_mount(struct ps_text *table, struct mount *mount)
{
    struct ps_text line;
    if (!ps_text_split(table, '\n', &line))
        return false;
    ps_text_word(&line);
    ps_text_word(&line);
    mount->device = ps_text_word(&line);
    mount->root = ps_text_word(&line);
    mount->point = ps_text_word(&line);
    return mount->point.length > 0;
}

// The kernel writes white space and backslashes in octal, as in \040. The root folder becomes empty.
static char *folder_of(struct ps_text escaped)
{
    char *folder = ps_alloc(escaped.length + 1, 1), *end = folder;
    for (size_t i = 0; escaped.length > 1 && i < escaped.length; i++) {
        const char *at = escaped.bytes + i;
        if (*at == '\\' && i + 3 < escaped.length) {
            *end++ = (char)((at[1] - '0') * 64 + (at[2] - '0') * 8 + (at[3] - '0'));
            i += 3;
        } else {
            *end++ = *at;
        }
    }
    return folder;
}

// Returns `path` with the folder `to` in place of `from`, or NULL if it does not lie in `from`.
static char *move_path(const char *path, struct ps_text from, struct ps_text to)
{
    char *old_folder = folder_of(from), *new_folder = folder_of(to), *moved = NULL;
    struct ps_text rest = ps_text_of(path);
    if (ps_text_skip(&rest, old_folder) && (rest.length == 0 || rest.bytes[0] == '/'))
        moved = ps_format("%s%s", new_folder, rest.bytes);
    free(old_folder);
    free(new_folder);
    return moved;
}

static bool is_same_file(const char *path, const struct stat *wanted)
{
    struct stat found;
    return stat(path, &found) == 0 && found.st_dev == wanted->st_dev && found.st_ino == wanted->st_ino;
}

static char *find_among_ours(struct ps_text ours, struct ps_text device, const char *path_on_device,
                             const struct stat *wanted)
{
    for (struct mount mount; next_mount(&ours, &mount);) {
        if (!ps_text_equal(mount.device, device))
            continue;
        char *path = move_path(path_on_device, mount.root, mount.point);
        if (path && is_same_file(path, wanted))
            return path;
        free(path);
    }
    return NULL;
}

char *ps_lasting_path(pid_t tid, const char *path, const char *inner)
{
    struct stat wanted;
    if (stat(inner, &wanted) != 0 || is_same_file(path, &wanted))
        return ps_format("%s", path);
    struct ps_buffer their_table = {0}, our_table = {0};
    struct ps_text theirs = ps_proc_read(tid, "mountinfo", &their_table);
    const struct ps_text ours = ps_proc_read(getpid(), "mountinfo", &our_table);
    char *found = NULL;
    for (struct mount mount; !found && next_mount(&theirs, &mount);) {
        char *path_on_device = move_path(path, mount.point, mount.root);
        if (path_on_device)
            found = find_among_ours(ours, mount.device, path_on_device, &wanted);
        free(path_on_device);
    }
    ps_buffer_free(&their_table);
    ps_buffer_free(&our_table);
    return found ? found : ps_format("%s", inner);
}
