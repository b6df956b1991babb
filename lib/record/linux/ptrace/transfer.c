// Telling a transfer that was cut short from one that is short of itself, and working out its remainder.
#define _GNU_SOURCE
#include "transfer.h"

#include "../process/proc.h"

#include "profstream/base/alloc.h"

#include <fcntl.h>
#include <linux/major.h>
#include <linux/net.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { MOST_BYTES = 0x7ffff000, MOST_VECTORS = 1024 }; // that Linux moves in one call

struct file {
    char path[48];
    struct stat status;
    uint64_t position;
    bool blocks;
};

static struct file examine_file(const struct ps_transfer *transfer, uint64_t fd)
{
    struct file file = {0};
    char name[32];
    snprintf(file.path, sizeof file.path, "/proc/%d/fd/%d", transfer->tid, (int)fd);
    snprintf(name, sizeof name, "fdinfo/%d", (int)fd);
    struct ps_buffer scratch = {0};
    const struct ps_text info = ps_proc_read(transfer->tid, name, &scratch);
    const char *flags = ps_text_find(info, "flags:");
    file.position = ps_proc_number(info, "pos:");
    file.blocks = stat(file.path, &file.status) == 0 && flags &&
                  !(strtoul(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK);
    ps_buffer_free(&scratch);
    return file;
}

static uint64_t read_word(const struct ps_transfer *transfer, uint64_t address, size_t index)
{
    uint64_t word = 0;
    ps_memory_read(transfer->memory, address + index * transfer->bits / 8, &word, transfer->bits / 8);
    return word;
}

// Turns i386's socketcall into the call that it stands for.
static struct ps_system_call unwrap(const struct ps_transfer *transfer)
{
    static const enum ps_call_kind kinds[] = {
        [SYS_SEND] = PS_CALL_SENDTO,   [SYS_SENDTO] = PS_CALL_SENDTO,     [SYS_SENDMSG] = PS_CALL_SENDMSG,
        [SYS_RECV] = PS_CALL_RECVFROM, [SYS_RECVFROM] = PS_CALL_RECVFROM, [SYS_RECVMSG] = PS_CALL_RECVMSG};
    const struct ps_system_call *outer = &transfer->call;
    if (outer->kind != PS_CALL_SOCKETCALL || outer->arguments[0] >= PS_COUNT(kinds))
        return *outer;
    struct ps_system_call call = {.kind = kinds[outer->arguments[0]]};
    for (size_t i = 0; i < 4; i++)
        call.arguments[i] = read_word(transfer, outer->arguments[1], i);
    return call;
}

// Between memory and a file

static bool is_stream_socket(const struct file *file)
{
    char name[32] = "";
    getxattr(file->path, "system.sockprotoname", name, sizeof name - 1);
    return strstr(name, "TCP") || strcmp(name, "UNIX-STREAM") == 0;
}

// Says whether the call moves all that it is asked to, unless something breaks into it.
static bool is_all_or_nothing(const struct ps_transfer *transfer, const struct ps_system_call *call)
{
    const uint64_t flags = call->arguments[3];
    if (call->kind == PS_CALL_GETRANDOM)
        return true;
    if (call->kind == PS_CALL_RECVFROM && (flags & (MSG_WAITALL | MSG_PEEK)) != MSG_WAITALL)
        return false;
    const struct file file = examine_file(transfer, call->arguments[0]);
    if (call->kind == PS_CALL_READ)
        return S_ISCHR(file.status.st_mode) && major(file.status.st_rdev) == MEM_MAJOR;
    if (call->kind == PS_CALL_RECVFROM && !is_stream_socket(&file))
        return false;
    return file.blocks && !(flags & MSG_DONTWAIT) && !S_ISREG(file.status.st_mode) &&
           !S_ISBLK(file.status.st_mode);
}

// Aims `next` at the rest of the first buffer that is not done with.
static uint64_t next_buffer(const struct ps_transfer *transfer, uint64_t vector, uint64_t count,
                            struct ps_system_call *next)
{
    uint64_t done = transfer->done;
    for (size_t i = 0; i < PS_MIN(count, MOST_VECTORS); i++) {
        const uint64_t size = read_word(transfer, vector, 2 * i + 1);
        if (done < size) {
            next->arguments[1] = read_word(transfer, vector, 2 * i) + done;
            return size - done;
        }
        done -= size;
    }
    return 0;
}

// Between two files

// Returns what the input has ready. `offset` points to the place in it, or is 0.
static uint64_t input_left(const struct ps_transfer *transfer, uint64_t input, uint64_t offset,
                           uint64_t output)
{
    enum { NARROW_SENDFILE = 187 };
    const struct file from = examine_file(transfer, input), to = examine_file(transfer, output);
    if (!to.blocks || S_ISFIFO(to.status.st_mode))
        return 0;
    if (S_ISFIFO(from.status.st_mode)) {
        int bytes = 0;
        const int pipe = open(from.path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        ioctl(pipe, FIONREAD, &bytes);
        ps_proc_close(pipe);
        return (uint64_t)bytes;
    }
    uint64_t place = offset ? 0 : from.position;
    if (offset)
        ps_memory_read(transfer->memory, offset, &place, transfer->call.number == NARROW_SENDFILE ? 4 : 8);
    const uint64_t size = S_ISREG(from.status.st_mode) ? (uint64_t)from.status.st_size : 0;
    return size - PS_MIN(place, size);
}

// Makes a call with one buffer out of any other, and returns the index of its argument for the size.
static size_t plan(const struct ps_transfer *transfer, struct ps_system_call *call, uint64_t *size)
{
    enum { VECTOR = 2, VECTOR_COUNT = 3 }; // the words of struct msghdr
    const struct ps_system_call whole = *call;
    const uint64_t *given = whole.arguments, done = transfer->done;
    size_t at = 2;
    *call = (struct ps_system_call){.kind = whole.kind, .arguments = {given[0], given[1] + done}};
    switch (whole.kind) {
    case PS_CALL_READV:
    case PS_CALL_WRITEV:
        call->kind = whole.kind == PS_CALL_READV ? PS_CALL_READ : PS_CALL_WRITE;
        *size = next_buffer(transfer, given[1], given[2], call);
        return at;
    case PS_CALL_RECVMSG:
    case PS_CALL_SENDMSG:
        call->kind = whole.kind == PS_CALL_RECVMSG ? PS_CALL_RECVFROM : PS_CALL_SENDTO;
        call->arguments[3] = given[2];
        *size = next_buffer(transfer, read_word(transfer, given[1], VECTOR),
                            read_word(transfer, given[1], VECTOR_COUNT), call);
        return at;
    case PS_CALL_RECVFROM:
    case PS_CALL_SENDTO:
        call->arguments[3] = given[3];
        break;
    case PS_CALL_GETRANDOM:
        *call = whole;
        call->arguments[0] += done;
        at = 1;
        break;
    case PS_CALL_SENDFILE:
    case PS_CALL_SPLICE:
    case PS_CALL_COPY_FILE_RANGE:
        // The kernel has moved the offsets on.
        *call = whole;
        at = whole.kind == PS_CALL_SENDFILE ? 3 : 4;
        break;
    case PS_CALL_READ:
    case PS_CALL_WRITE:
        break;
    default:
        return at;
    }
    *size = given[at] - PS_MIN(done, given[at]);
    return at;
}

uint64_t ps_transfer_next(const struct ps_transfer *transfer, struct ps_system_call *next)
{
    uint64_t size = 0;
    *next = unwrap(transfer);
    const size_t at = plan(transfer, next, &size);
    const uint64_t *given = next->arguments;
    size = PS_MIN(size, MOST_BYTES - transfer->done);
    if (size == 0)
        return 0;
    uint64_t ready;
    if (next->kind == PS_CALL_SENDFILE)
        ready = input_left(transfer, given[1], given[2], given[0]);
    else if (next->kind == PS_CALL_SPLICE || next->kind == PS_CALL_COPY_FILE_RANGE)
        ready = input_left(transfer, given[0], given[1], given[2]);
    else
        ready = is_all_or_nothing(transfer, next) ? size : 0;
    if (!next->number)
        next->number = ps_call_number_of(next->kind, transfer->bits);
    return next->arguments[at] = PS_MIN(size, ready);
}
