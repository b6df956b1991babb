// Running another program as a filter.
#include "profstream/base/process.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

enum { BLOCK_BYTES = 64 << 10 };

struct candidate {
    char *path;
    uint64_t version;
};

static void consider(struct candidate *best, const char *folder, const char *file, uint64_t version)
{
    char *path = ps_format("%s/%s", folder, file);
    struct stat status;
    if (version > best->version && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
        access(path, X_OK) == 0) {
        free(best->path);
        *best = (struct candidate){path, version};
    } else {
        free(path);
    }
}

static void consider_versions(struct candidate *best, const char *folder, const char *name)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct ps_text rest = ps_text_of(entry->d_name);
        uint64_t version = 0;
        if (ps_text_skip(&rest, name) && ps_text_skip(&rest, "-") && ps_text_decimal(rest, &version))
            consider(best, folder, entry->d_name, version);
    }
    closedir(listing);
}

char *ps_process_find(const char *name)
{
    struct candidate best = {0};
    struct ps_text rest = ps_text_of(getenv("PATH"));
    for (struct ps_text part; best.version < UINT64_MAX && ps_text_split(&rest, ':', &part);) {
        char *folder = ps_text_copy(part.length ? part : ps_text_of("."));
        consider(&best, folder, name, UINT64_MAX);
        if (best.version < UINT64_MAX)
            consider_versions(&best, folder, name);
        free(folder);
    }
    return best.path;
}

// Returns 0, or the number of the error.
static int spawn(const char *const *arguments, int channel, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    if (failure)
        return failure;
    if (!(failure = posix_spawn_file_actions_adddup2(&actions, channel, STDIN_FILENO)) &&
        !(failure = posix_spawn_file_actions_adddup2(&actions, channel, STDOUT_FILENO)) &&
        !(failure = posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0)))
        failure = posix_spawn(child, arguments[0], &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static void feed(int channel, struct ps_text *input)
{
    const ssize_t sent = send(channel, input->bytes, input->length, MSG_NOSIGNAL);
    if (sent >= 0)
        *input = ps_text_between(input->bytes + sent, input->bytes + input->length);
    else if (errno != EAGAIN && errno != EINTR)
        input->length = 0;
}

// Reads while it writes, so that neither side waits for ever on a full buffer.
static bool converse(int channel, struct ps_text input, struct ps_buffer *output, struct ps_error *error)
{
    while (output->length <= PS_MAX_PROCESS_BYTES) {
        if (input.length == 0)
            shutdown(channel, SHUT_WR);
        struct pollfd poller = {.fd = channel, .events = input.length ? POLLIN | POLLOUT : POLLIN};
        if (poll(&poller, 1, PS_MAX_PROCESS_SECONDS * 1000) == 0)
            return ps_fail(error, "gave no answer in %d seconds", PS_MAX_PROCESS_SECONDS);
        if (poller.revents & POLLOUT)
            feed(channel, &input);
        const ssize_t count = recv(channel, ps_buffer_reserve(output, BLOCK_BYTES), BLOCK_BYTES, 0);
        if (count > 0)
            output->length += (size_t)count;
        else if (count == 0 || errno == ECONNRESET)
            return true;
        else if (errno != EAGAIN && errno != EINTR)
            return ps_fail(error, "%s", strerror(errno));
    }
    return ps_fail(error, "wrote more than the limit of %d MiB", PS_MAX_PROCESS_BYTES >> 20);
}

static bool reap(pid_t child, bool ok, struct ps_error *error)
{
    int status = 0;
    if (!ok)
        kill(child, SIGKILL);
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (ok && WIFSIGNALED(status))
        return ps_fail(error, "was killed by signal %d", WTERMSIG(status));
    return ok;
}

bool ps_process_run(const char *const *arguments, struct ps_text input, struct ps_buffer *output,
                    struct ps_error *error)
{
    // Unlike a pipe, a socket can be written to with no risk of SIGPIPE.
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return ps_fail_errno(error, arguments[0]);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    pid_t child = 0;
    const int failure = spawn(arguments, ends[1], &child);
    close(ends[1]);
    const bool ok = failure ? ps_fail(error, "%s", strerror(failure))
                            : reap(child, converse(ends[0], input, output, error), error);
    close(ends[0]);
    return ok || ps_error_place(error, "%s", arguments[0]);
}
