// Buffered writing, and files that appear whole or not at all.
#define _GNU_SOURCE // F_SETPIPE_SZ
#include "profstream/base/output.h"

#include "profstream/base/alloc.h"
#include "profstream/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

struct ps_replacement {
    char *path;
    char *temporary_path; // set while that file exists
    mode_t mode;
    sigset_t signals_before;
};

void ps_output_open(struct ps_output *output, int descriptor, const char *name)
{
    *output = (struct ps_output){.name = name, .descriptor = descriptor};
#ifdef F_SETPIPE_SZ
    // A deep pipe lets neighbours run side by side. This is the most that Linux usually allows. Anything but
    // a pipe refuses, which does no harm.
    fcntl(descriptor, F_SETPIPE_SZ, 1 << 20);
#endif
}

static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

static void create_temporary(struct ps_output *output)
{
    struct ps_replacement *replacement = output->replacement;
    static const int fatal[] = {SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM};
    sigset_t held;
    sigemptyset(&held);
    for (size_t i = 0; i < PS_COUNT(fatal); i++)
        sigaddset(&held, fatal[i]);
    sigprocmask(SIG_BLOCK, &held, &replacement->signals_before);

    replacement->temporary_path =
        ps_format("%.*s.profstream-XXXXXX", folder_length(replacement->path), replacement->path);
    output->descriptor = mkstemp(replacement->temporary_path);
    if (output->descriptor < 0 || fchmod(output->descriptor, replacement->mode) != 0)
        output->failure = errno;
}

// Closes the descriptor, and removes the temporary file if it is still there.
static void let_go(struct ps_output *output)
{
    struct ps_replacement *replacement = output->replacement;
    if (output->descriptor >= 0)
        close(output->descriptor);
    output->descriptor = -1;
    if (!replacement || !replacement->temporary_path)
        return;
    unlink(replacement->temporary_path);
    free(replacement->temporary_path);
    replacement->temporary_path = NULL;
    sigprocmask(SIG_SETMASK, &replacement->signals_before, NULL);
}

static mode_t new_file_mode(void)
{
    const mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

static bool is_standard_output(const struct stat *status)
{
    struct stat out;
    return fstat(STDOUT_FILENO, &out) == 0 && out.st_dev == status->st_dev && out.st_ino == status->st_ino;
}

// Replacing the target of a symbolic link keeps the link. The target need not exist yet.
static char *follow_links(const char *path)
{
    enum { MOST_LINKS = 40, LONGEST_TARGET = 4096 };
    char *present = ps_text_copy(ps_text_of(path)), target[LONGEST_TARGET];
    ssize_t length;
    for (int i = 0; i < MOST_LINKS && (length = readlink(present, target, sizeof target)) > 0; i++) {
        char *next = ps_format("%.*s%.*s", target[0] == '/' ? 0 : folder_length(present), present,
                               (int)length, target);
        free(present);
        present = next;
    }
    return present;
}

bool ps_output_open_file(struct ps_output *output, const char *path, struct ps_error *error)
{
    struct stat status;
    const bool exists = stat(path, &status) == 0;
    const bool to_stdout = strcmp(path, "-") == 0 || (exists && is_standard_output(&status));
    if (to_stdout || (exists && !S_ISREG(status.st_mode))) {
        const int descriptor =
            to_stdout ? dup(STDOUT_FILENO) : ps_file_open(path, O_WRONLY, PS_GIVE_UP, error);
        if (descriptor < 0)
            return to_stdout && ps_fail_errno(error, path);
        ps_output_open(output, descriptor, path);
        return true;
    }
    // Renaming would get round the file's own permissions.
    if (exists && access(path, W_OK) != 0)
        return ps_fail_errno(error, path);
    ps_output_open(output, -1, path);
    output->replacement = ps_alloc(1, sizeof *output->replacement);
    output->replacement->path = follow_links(path);
    output->replacement->mode = exists ? status.st_mode & 0777 : new_file_mode();

    // A trial run reports a bad directory now, before the work.
    create_temporary(output);
    let_go(output);
    if (!output->failure)
        return true;
    errno = output->failure;
    ps_fail_errno(error, path);
    ps_output_abandon(output);
    return false;
}

static void write_all(struct ps_output *output)
{
    for (size_t done = 0; done < output->buffer.length && !output->failure;) {
        const ssize_t count =
            write(output->descriptor, output->buffer.bytes + done, output->buffer.length - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = output->descriptor, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            output->failure = errno;
    }
    output->buffer.length = 0;
}

static bool check(const struct ps_output *output, struct ps_error *error)
{
    if (output->failure)
        return ps_fail_placed(error, "%s: cannot write: %s", output->name, strerror(output->failure));
    return true;
}

bool ps_output_flush(struct ps_output *output, struct ps_error *error)
{
    if (output->replacement && !output->replacement->temporary_path)
        create_temporary(output);
    write_all(output);
    return check(output, error);
}

bool ps_output_close(struct ps_output *output, struct ps_error *error)
{
    const struct ps_replacement *replacement = output->replacement;
    if (ps_output_flush(output, error)) {
        // Some file systems report a full disk only here.
        const int closed = close(output->descriptor);
        output->descriptor = -1;
        if (closed != 0 || (replacement && rename(replacement->temporary_path, replacement->path) != 0))
            output->failure = errno;
    }
    ps_output_abandon(output);
    return check(output, error);
}

bool ps_output_finish(struct ps_output *output, bool ok, struct ps_error *error)
{
    if (!ok)
        ps_output_abandon(output);
    return ok && ps_output_close(output, error);
}

void ps_output_abandon(struct ps_output *output)
{
    let_go(output);
    if (output->replacement)
        free(output->replacement->path);
    free(output->replacement);
    output->replacement = NULL;
    ps_buffer_free(&output->buffer);
}
