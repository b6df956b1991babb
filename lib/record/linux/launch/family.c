// The processes that descend from the recorder, and the part that each plays in starting a game.
#include "family.h"

#include "../process/wine.h"
#include "find.h"

#include "profstream/base/alloc.h"

#include <stdio.h>
#include <unistd.h>

enum { MOST_MEMBERS = 4096 };

static const char *const shells[] = {"sh", "ash", "dash", "bash", "ksh", "mksh", "zsh", "fish", "busybox"};
static const char *const system_folders[] = {"/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/usr/libexec/"};
static const char *const wine_folders[] = {"/i386-windows/", "/x86_64-windows/", "/drive_c/windows/"};

void ps_family_free(struct ps_family *family)
{
    free(family->members);
    ps_buffer_free(&family->scratch);
}

// Returns the path of the mapped file that the command line names, or else of any exe, or the empty text.
static struct ps_text find_mapped_exe(pid_t pid, struct ps_buffer *scratch)
{
    char *name = ps_text_copy(ps_process_name(pid, scratch));
    const bool is_named = !ps_wine_is_loader(ps_text_of(name));
    struct ps_text maps = ps_proc_read(pid, "maps", scratch), found = {0};
    for (struct ps_text line; ps_text_split(&maps, '\n', &line);) {
        if (is_named && ps_is_same_name(line, name)) {
            found = line;
            break;
        }
        if (found.length == 0 && ps_text_ends_nocase(line, ".exe"))
            found = line;
    }
    free(name);
    return found;
}

static enum ps_role role_under_wine(pid_t pid, struct ps_buffer *scratch)
{
    const struct ps_text exe = find_mapped_exe(pid, scratch);
    if (exe.length == 0)
        return PS_ROLE_STARTING_WINE;
    for (size_t i = 0; i < PS_COUNT(wine_folders); i++)
        if (ps_text_find(exe, wine_folders[i]))
            return PS_ROLE_WINES_OWN;
    return PS_ROLE_WINDOWS;
}

static enum ps_role role_of(pid_t pid, struct ps_buffer *scratch)
{
    const struct ps_text path = ps_proc_exe(pid, scratch), name = ps_text_basename(path);
    if (ps_wine_is_loader(name))
        return role_under_wine(pid, scratch);
    if (path.length == 0 || ps_text_starts(name, "wineserver"))
        return PS_ROLE_NONE;
    for (size_t i = 0; i < PS_COUNT(shells); i++)
        if (ps_text_is(name, shells[i]))
            return PS_ROLE_SHELL;
    for (size_t i = 0; i < PS_COUNT(system_folders); i++)
        if (ps_text_starts(path, system_folders[i]))
            return PS_ROLE_SYSTEM;
    return PS_ROLE_NATIVE;
}

struct ps_relative ps_relative_read(pid_t pid, struct ps_buffer *scratch)
{
    const struct ps_proc_stat stat = ps_proc_stat(pid, scratch);
    const enum ps_role role = stat.has_ended ? PS_ROLE_NONE : role_of(ps_proc_live_thread(pid), scratch);
    return (struct ps_relative){pid, role, stat.born_us, stat.cpu_us};
}

static void add_children_of_thread(struct ps_family *family, pid_t parent, pid_t tid)
{
    char name[64];
    snprintf(name, sizeof name, "task/%d/children", tid);
    struct ps_text children = ps_proc_read(parent, name, &family->scratch);
    uint64_t child = 0;
    while (family->count < MOST_MEMBERS && ps_text_decimal(ps_text_word(&children), &child)) {
        family->members =
            ps_grow(family->members, &family->capacity, family->count + 1, sizeof *family->members);
        family->members[family->count++] = (struct ps_relative){.pid = (pid_t)child};
    }
}

// The kernel lists a child under the thread that started it.
static void add_children(struct ps_family *family, pid_t parent)
{
    DIR *tasks = ps_proc_open_tasks(parent);
    if (!tasks)
        return;
    for (pid_t tid; (tid = ps_proc_next_id(tasks));)
        add_children_of_thread(family, parent, tid);
    closedir(tasks);
}

// Reading a Windows program's role takes its whole map, which also holds up its own calls of mmap. Once it is
// under way its role is fixed.
static const struct ps_relative *find_settled(const struct ps_family *family, pid_t pid, uint64_t now_us)
{
    enum { SETTLED_US = 3000000 };
    for (const struct ps_relative *known = family->members; known && known < family->members + family->count;
         known++)
        if (known->pid == pid && known->role >= PS_ROLE_WINES_OWN && now_us > known->born_us + SETTLED_US)
            return known;
    return NULL;
}

void ps_family_read(struct ps_family *family, uint64_t now_us)
{
    const struct ps_family before = *family;
    *family = (struct ps_family){.scratch = before.scratch};
    // Orphans come to our main thread. What the others start, such as a demangler, is not the command's.
    add_children_of_thread(family, getpid(), getpid());
    for (size_t i = 0; i < family->count; i++) {
        const pid_t pid = family->members[i].pid;
        const struct ps_relative *known = find_settled(&before, pid, now_us);
        const bool is_known = known && !ps_proc_stat(pid, &family->scratch).has_ended;
        family->members[i] = is_known ? *known : ps_relative_read(pid, &family->scratch);
        add_children(family, pid);
    }
    free(before.members);
}
