// Finding a process by the name of its program.
#include "find.h"

#include "../process/proc.h"

#include "profstream/base/alloc.h"

#include <stdio.h>
#include <unistd.h>

enum { MOST_GENERATIONS = 1024 };

static struct ps_text without_exe(struct ps_text name)
{
    const size_t length = strlen(".exe");
    if (name.length > length && ps_text_ends_nocase(name, ".exe"))
        name.length -= length;
    return name;
}

bool ps_is_same_name(struct ps_text path, const char *name)
{
    return path.length > 0 && ps_text_equal_nocase(without_exe(ps_text_basename(path)),
                                                   without_exe(ps_text_basename(ps_text_of(name))));
}

static struct ps_text command_name(pid_t tid, struct ps_buffer *scratch)
{
    // Wine puts the exe first in the command line. A script has its interpreter there.
    return ps_text_basename(ps_text_of(ps_proc_read(tid, "cmdline", scratch).bytes));
}

struct ps_text ps_process_name(pid_t pid, struct ps_buffer *scratch)
{
    return command_name(ps_proc_live_thread(pid), scratch);
}

bool ps_has_name(pid_t pid, const char *name, struct ps_buffer *scratch)
{
    const pid_t tid = ps_proc_live_thread(pid);
    return tid && (ps_is_same_name(command_name(tid, scratch), name) ||
                   ps_is_same_name(ps_proc_exe(tid, scratch), name));
}

static bool is_descendant(pid_t pid, struct ps_buffer *scratch)
{
    for (int generation = 0; pid > 0 && pid != getpid() && generation < MOST_GENERATIONS; generation++)
        pid = ps_proc_stat(pid, scratch).parent;
    return pid == getpid();
}

pid_t ps_find_process(const char *name, bool only_descendants, struct ps_buffer *scratch)
{
    DIR *all = opendir("/proc");
    if (!all)
        return 0;
    pid_t pid;
    while ((pid = ps_proc_next_id(all)))
        if (pid != getpid() && ps_has_name(pid, name, scratch) &&
            (!only_descendants || is_descendant(pid, scratch)))
            break;
    closedir(all);
    return pid;
}

pid_t ps_find_child(pid_t pid, struct ps_buffer *scratch)
{
    char file[64];
    snprintf(file, sizeof file, "task/%d/children", pid);
    struct ps_text children = ps_proc_read(pid, file, scratch);
    uint64_t newest = 0;
    for (uint64_t child; ps_text_decimal(ps_text_word(&children), &child);)
        newest = child;
    if (!newest)
        return 0;
    char *name = ps_text_copy(ps_process_name((pid_t)newest, scratch));
    const bool is_fork = ps_has_name(pid, name, scratch);
    free(name);
    return is_fork ? 0 : (pid_t)newest;
}

static bool is_wine_command(const char *word)
{
    struct ps_text name = ps_text_basename(ps_text_of(word));
    if (!ps_text_skip(&name, "wine"))
        return false;
    if (!ps_text_skip(&name, "64"))
        ps_text_skip(&name, "32");
    return name.length == 0 || ps_text_is(name, "-stable") || ps_text_is(name, "-development");
}

static bool is_proton_command(const char *const *words)
{
    const struct ps_text verb = ps_text_of(words[1]);
    return ps_text_is(ps_text_basename(ps_text_of(words[0])), "proton") &&
           (ps_text_is(verb, "run") || ps_text_is(verb, "waitforexitandrun"));
}

const char *ps_command_windows_exe(const char *const *command)
{
    while (*command && !is_wine_command(*command) && !is_proton_command(command))
        command++;
    if (!*command)
        return NULL;
    if (is_proton_command(command))
        return command[2];
    // `wine start /unix game.exe` and `wine explorer /desktop=d game.exe` only pass the program on.
    const char *first = command[1];
    if (!first ||
        !(ps_is_same_name(ps_text_of(first), "start") || ps_is_same_name(ps_text_of(first), "explorer")))
        return first;
    for (command += 2; *command; command++)
        if (without_exe(ps_text_of(*command)).length < strlen(*command))
            return *command;
    return first;
}
