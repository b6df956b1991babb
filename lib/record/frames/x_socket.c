// Reaching the X server that another process would reach. libxcb would go by our own environment and files.
#define _GNU_SOURCE
#include "x_socket.h"

#include "../linux/process/proc.h"

#include "profstream/base/alloc.h"

#include <X11/Xauth.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { MOST_AUTHORITY_BYTES = 1 << 20 };

// `key` ends in `=`. The value is NUL-terminated, or zeroed if there is none.
static struct ps_text variable(struct ps_text environment, const char *key)
{
    for (struct ps_text entry; ps_text_split(&environment, '\0', &entry);)
        if (ps_text_skip(&entry, key))
            return entry;
    return (struct ps_text){0};
}

// Reads `:NUMBER.SCREEN`. A host's name, even localhost, means TCP, which ssh uses to reach another machine.
static bool parse_local_display(struct ps_text name, int *number)
{
    struct ps_text digits;
    uint64_t value = 0;
    ps_text_skip(&name, "unix/");
    ps_text_skip(&name, "unix");
    if (!ps_text_skip(&name, ":") || !ps_text_split(&name, '.', &digits) ||
        !ps_text_decimal(digits, &value) || value > INT_MAX)
        return false;
    *number = (int)value;
    return true;
}

static bool stat_in_proc(pid_t pid, const char *name, struct stat *status)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return stat(path, status) == 0;
}

// An abstract socket's name means something else in another network namespace.
static bool shares_our_network(pid_t tid)
{
    struct stat ours, theirs;
    return stat_in_proc(getpid(), "ns/net", &ours) && stat_in_proc(tid, "ns/net", &theirs) &&
           ours.st_ino == theirs.st_ino;
}

// Returns -1 and sets errno if it fails.
static int connect_to(pid_t tid, int number, bool is_abstract)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const size_t room = sizeof address.sun_path - 1;
    const int length = is_abstract
                           ? snprintf(address.sun_path + 1, room, "/tmp/.X11-unix/X%d", number)
                           : snprintf(address.sun_path, room, "/proc/%d/root/tmp/.X11-unix/X%d", tid, number);
    const socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *)&address, size) == 0)
        return fd;
    const int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

// The process chooses the path, so root must not read for it what is another user's secret.
static bool is_fit_to_read(const char *path, pid_t tid)
{
    struct stat file, process;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && file.st_size <= MOST_AUTHORITY_BYTES &&
           stat_in_proc(tid, ".", &process) &&
           (file.st_uid == process.st_uid || process.st_uid == geteuid() || file.st_mode & S_IROTH);
}

static FILE *open_authority(pid_t tid, struct ps_text environment)
{
    const char *named = variable(environment, "XAUTHORITY=").bytes;
    const char *start = named ? named : variable(environment, "HOME=").bytes;
    if (!start)
        return NULL;
    char *path = ps_format("/proc/%d/%s/%s%s", tid, start[0] == '/' ? "root" : "cwd", start,
                           named ? "" : "/.Xauthority");
    FILE *file = is_fit_to_read(path, tid) ? fopen(path, "rbe") : NULL;
    free(path);
    return file;
}

// Returns 0 for an entry that does not serve. A container may have a host name of its own, so an entry under
// another name is better than none.
static int fitness(const Xauth *entry, int display)
{
    char host[HOST_NAME_MAX + 1] = {0};
    gethostname(host, sizeof host - 1);
    uint64_t number = 0;
    const bool is_for_display =
        entry->number_length == 0 ||
        (ps_text_decimal((struct ps_text){entry->number, entry->number_length}, &number) &&
         number == (uint64_t)display);
    if (!is_for_display || entry->data_length != PS_X_COOKIE_BYTES ||
        !ps_text_is((struct ps_text){entry->name, entry->name_length}, PS_X_COOKIE_NAME))
        return 0;
    if (entry->family == FamilyLocal)
        return ps_text_is((struct ps_text){entry->address, entry->address_length}, host) ? 2 : 1;
    return entry->family == FamilyWild ? 2 : 0;
}

static void read_cookie(struct ps_x_socket *socket, pid_t tid, struct ps_text environment)
{
    FILE *file = open_authority(tid, environment);
    if (!file)
        return;
    int best = 0;
    for (Xauth *entry; (entry = XauReadAuth(file)); XauDisposeAuth(entry)) {
        const int fit = fitness(entry, socket->number);
        if (fit > best)
            memcpy(socket->cookie, entry->data, PS_X_COOKIE_BYTES);
        best = PS_MAX(best, fit);
    }
    socket->has_cookie = best > 0;
    fclose(file);
}

static bool open_for(struct ps_x_socket *socket, pid_t tid, struct ps_text environment,
                     struct ps_error *error)
{
    const struct ps_text name = variable(environment, "DISPLAY=");
    if (name.length == 0)
        return ps_fail(error, "the program has no DISPLAY");
    if (!parse_local_display(name, &socket->number))
        return ps_fail(error, "the program's DISPLAY is not a local one");
    if (shares_our_network(tid))
        socket->fd = connect_to(tid, socket->number, true);
    if (socket->fd < 0)
        socket->fd = connect_to(tid, socket->number, false);
    if (socket->fd < 0)
        return ps_fail(error, "display :%d cannot be reached (%s)", socket->number, strerror(errno));
    struct ucred peer = {0};
    getsockopt(socket->fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    socket->server = peer.pid;
    read_cookie(socket, tid, environment);
    return true;
}

bool ps_x_socket_open(struct ps_x_socket *socket, pid_t pid, struct ps_error *error)
{
    *socket = (struct ps_x_socket){.fd = -1};
    struct ps_buffer scratch = {0};
    const pid_t tid = ps_proc_live_thread(pid);
    const bool ok = open_for(socket, tid, ps_proc_read(tid, "environ", &scratch), error);
    ps_buffer_free(&scratch);
    return ok;
}
