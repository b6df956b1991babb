// Reading small facts about any process.
#include "facts.h"

#include "profstream/base/alloc.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

struct ps_process_name ps_name_of_process(pid_t pid)
{
    struct ps_process_name name = {0};
    const int file = ps_proc_open(pid, "comm");
    const ssize_t length = read(file, name.text, sizeof name.text);
    if (length > 0)
        name.text[length - 1] = '\0';
    ps_proc_close(file);
    return name;
}

uint64_t ps_cpu_us_of_process(pid_t pid)
{
    // This is the id that clock_getcpuclockid gives, at the price of one more system call.
    const clockid_t clock = (clockid_t)(~(uint32_t)pid << 3 | 2);
    struct timespec time;
    return clock_gettime(clock, &time) ? 0 : (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_nsec / 1000;
}

struct ps_text ps_descriptor_link(pid_t tid, uint32_t fd, struct ps_buffer *scratch)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/fd/%" PRIu32, tid, fd);
    scratch->length = 0;
    const ssize_t length = readlink(path, ps_buffer_reserve(scratch, PATH_MAX), PATH_MAX);
    scratch->length = length > 0 ? (size_t)length : 0;
    return ps_buffer_text(scratch);
}

void ps_descriptors_visit(pid_t pid,
                          void (*visit)(void *context, int folder, const char *name, struct ps_text link),
                          void *context)
{
    const int folder = ps_proc_open(pid, "fd");
    if (folder < 0)
        return;
    DIR *entries = ps_must_exist(fdopendir(folder));
    char link[PATH_MAX];
    for (const struct dirent *entry; (entry = readdir(entries));) {
        const ssize_t length = readlinkat(folder, entry->d_name, link, sizeof link);
        if (length > 0)
            visit(context, folder, entry->d_name, (struct ps_text){link, (size_t)length});
    }
    closedir(entries);
}

bool ps_thread_stat_read(int file, struct ps_thread_stat *stat)
{
    // As proc(5) numbers them.
    enum { STATE = 3, MINOR_FAULTS = 10, MAJOR_FAULTS = 12, SYSTEM_TIME = 15, PROCESSOR = 39 };
    char bytes[1024];
    const ssize_t length = pread(file, bytes, sizeof bytes, 0);
    const char *name_end =
        length > 0 ? ps_text_last_byte((struct ps_text){bytes, (size_t)length}, ')') : NULL;
    if (!name_end)
        return false;
    struct ps_text rest = ps_text_between(name_end + 1, bytes + length);
    const struct ps_text state = ps_text_word(&rest);
    uint64_t fields[PROCESSOR + 1] = {0};
    for (size_t i = STATE + 1; i <= PROCESSOR; i++)
        ps_text_decimal(ps_text_word(&rest), &fields[i]);
    *stat = (struct ps_thread_stat){
        (char)(state.length ? state.bytes[0] : '?'), fields[MINOR_FAULTS], fields[MAJOR_FAULTS],
        fields[SYSTEM_TIME] * (1000000 / (uint64_t)sysconf(_SC_CLK_TCK)), fields[PROCESSOR]};
    return true;
}

int ps_thread_file_open(pid_t tid, const char *name)
{
    char path[48];
    snprintf(path, sizeof path, "task/%d/%s", tid, name);
    return ps_proc_open(tid, path);
}
