// Files and a process's memory on Linux, for watching and dumping modules.
#include "../dump/access.h"

#include "process/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static size_t read_descriptor(intptr_t descriptor, uint64_t place, void *bytes, size_t size)
{
    return ps_memory_read((int)descriptor, place, bytes, size);
}

bool ps_byte_source_open_file(struct ps_byte_source *source, const char *path, uint64_t *size)
{
    const int descriptor = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
        ps_proc_close(descriptor);
        return false;
    }
    *source = (struct ps_byte_source){.read = read_descriptor, .handle = descriptor};
    *size = (uint64_t)status.st_size;
    return true;
}

void ps_byte_source_open_memory(struct ps_byte_source *source, intptr_t handle)
{
    *source =
        (struct ps_byte_source){read_descriptor, fcntl((int)handle, F_DUPFD_CLOEXEC, 0), .is_loaded = true};
}

void ps_byte_source_close(const struct ps_byte_source *source)
{
    ps_proc_close((int)source->handle);
}

bool ps_make_folder(const char *path, struct ps_error *error)
{
    return mkdir(path, 0777) == 0 || errno == EEXIST || ps_fail_errno(error, path);
}

bool ps_replace_file(const char *from, const char *to, struct ps_error *error)
{
    return rename(from, to) == 0 || ps_fail_errno(error, to);
}

void ps_remove_file(const char *path)
{
    unlink(path);
}
