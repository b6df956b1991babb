// Reading a process through /proc, without stopping it.
#include "proc.h"

#include "profstream/base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { PATH_BYTES = 96, LINE_BYTES = 2048, BLOCK_BYTES = 16384 };

int ps_proc_open(pid_t pid, const char *name)
{
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

void ps_proc_close(int fd)
{
    if (fd >= 0)
        close(fd);
}

static struct ps_text finish(struct ps_buffer *scratch, ssize_t length)
{
    scratch->length = length > 0 ? (size_t)length : 0;
    ps_buffer_string(scratch);
    return ps_buffer_text(scratch);
}

struct ps_text ps_proc_read(pid_t pid, const char *name, struct ps_buffer *scratch)
{
    const int fd = ps_proc_open(pid, name);
    ssize_t count = -1;
    scratch->length = 0;
    while (fd >= 0 && (count = read(fd, ps_buffer_reserve(scratch, BLOCK_BYTES), BLOCK_BYTES)) > 0)
        scratch->length += (size_t)count;
    ps_proc_close(fd);
    return finish(scratch, count < 0 ? 0 : (ssize_t)scratch->length);
}

struct ps_text ps_proc_reread(int fd, struct ps_buffer *scratch)
{
    scratch->length = 0;
    return finish(scratch, pread(fd, ps_buffer_reserve(scratch, LINE_BYTES), LINE_BYTES, 0));
}

static struct ps_text read_link(const char *path, struct ps_buffer *scratch)
{
    scratch->length = 0;
    return finish(scratch, readlink(path, ps_buffer_reserve(scratch, PATH_MAX), PATH_MAX));
}

struct ps_text ps_proc_exe(pid_t pid, struct ps_buffer *scratch)
{
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    return read_link(path, scratch);
}

struct ps_text ps_proc_mapped_file(pid_t pid, uint64_t start, uint64_t end, struct ps_buffer *scratch)
{
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, start, end);
    return read_link(path, scratch);
}

DIR *ps_proc_open_tasks(pid_t pid)
{
    const int folder = ps_proc_open(pid, "task");
    return folder < 0 ? NULL : ps_must_exist(fdopendir(folder));
}

pid_t ps_proc_next_id(DIR *folder)
{
    uint64_t id = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (ps_text_decimal(ps_text_of(entry->d_name), &id))
            return (pid_t)id;
    return 0;
}

// A link that we may not read is still there.
static bool lacks_program(pid_t tid)
{
    char path[PATH_BYTES], first;
    snprintf(path, sizeof path, "/proc/%d/exe", tid);
    return readlink(path, &first, sizeof first) < 0 && errno == ENOENT;
}

pid_t ps_proc_live_thread(pid_t pid)
{
    if (!lacks_program(pid))
        return pid;
    DIR *tasks = ps_proc_open_tasks(pid);
    if (!tasks)
        return 0;
    pid_t tid;
    while ((tid = ps_proc_next_id(tasks)) && lacks_program(tid))
        continue;
    closedir(tasks);
    return tid;
}

static struct ps_text value_of(struct ps_text file, const char *key)
{
    for (struct ps_text line; ps_text_split(&file, '\n', &line);)
        if (ps_text_skip(&line, key))
            return ps_text_word(&line);
    return (struct ps_text){0};
}

uint64_t ps_proc_number(struct ps_text file, const char *key)
{
    uint64_t number;
    return ps_text_decimal(value_of(file, key), &number) ? number : 0;
}

uint64_t ps_proc_mask(struct ps_text file, const char *key)
{
    uint64_t mask;
    return ps_text_hex(value_of(file, key), &mask) ? mask : 0;
}

struct ps_proc_stat ps_proc_stat(pid_t pid, struct ps_buffer *scratch)
{
    // As proc(5) numbers them.
    enum {
        STATE = 3,
        PARENT = 4,
        USER_TIME = 14,
        SYSTEM_TIME = 15,
        THREADS = 20,
        START_TIME = 22,
        VSIZE = 23,
        STACK_START = 28
    };
    const struct ps_text file = ps_proc_read(pid, "stat", scratch);
    const char *name_end = ps_text_find_last(file, ") ");
    if (!name_end)
        return (struct ps_proc_stat){.has_ended = true};
    struct ps_text rest = ps_text_between(name_end + 1, file.bytes + file.length);
    const struct ps_text state = ps_text_word(&rest);
    uint64_t fields[STACK_START + 1] = {0};
    for (size_t i = STATE + 1; i <= STACK_START; i++)
        ps_text_decimal(ps_text_word(&rest), &fields[i]);
    const uint64_t step_us = 1000000 / (uint64_t)sysconf(_SC_CLK_TCK);
    return (struct ps_proc_stat){
        .has_ended = (ps_text_is(state, "Z") || ps_text_is(state, "X")) && fields[THREADS] <= 1,
        .has_memory = fields[VSIZE] > 0,
        .parent = (pid_t)fields[PARENT],
        .born_us = fields[START_TIME] * step_us,
        .cpu_us = (fields[USER_TIME] + fields[SYSTEM_TIME]) * step_us,
        .stack_start = fields[STACK_START],
    };
}

bool ps_proc_is_dumping_core(pid_t pid, struct ps_buffer *scratch)
{
    return ps_proc_number(ps_proc_read(pid, "status", scratch), "CoreDumping:") != 0;
}

bool ps_proc_is_brief_tracer(pid_t tracer, struct ps_buffer *scratch)
{
    const struct ps_text name = ps_proc_read(tracer, "comm", scratch);
    return ps_text_starts(name, "wineserver") || ps_text_is(name, "ps-record\n");
}

bool ps_proc_is_socket(pid_t pid, uint32_t fd)
{
    // The link is read, not followed, since a file on a stalled mount would stall us too.
    static const char prefix[] = "socket:";
    char path[PATH_BYTES], link[sizeof prefix] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%" PRIu32, pid, fd);
    return readlink(path, link, sizeof link - 1) > 0 && strcmp(link, prefix) == 0;
}

size_t ps_memory_read(int memory, uint64_t address, void *bytes, size_t size)
{
    const ssize_t count = pread(memory, bytes, size, (off_t)address);
    return count > 0 ? (size_t)count : 0;
}
