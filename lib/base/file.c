// Opening a path that may be a FIFO.
#include "profstream/base/file.h"

#include "profstream/base/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

static void interrupt(int signal_number)
{
    (void)signal_number;
}

static int open_in_time(const char *path, int flags)
{
    struct sigaction before;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, &before);
    const unsigned pending = alarm(PS_MAX_FIFO_SECONDS);
    const int descriptor = open(path, flags, 0666), failure = errno;
    alarm(pending);
    sigaction(SIGALRM, &before, NULL);
    errno = failure;
    return descriptor;
}

int ps_file_open(const char *path, int flags, enum ps_patience patience, struct ps_error *error)
{
    struct stat status;
    const bool is_fifo = stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
    flags |= O_CLOEXEC;
    int descriptor = is_fifo ? open_in_time(path, flags) : open(path, flags, 0666);
    if (is_fifo && descriptor < 0 && errno == EINTR) {
        const char *verb = (flags & O_ACCMODE) == O_RDONLY ? "writes to" : "reads";
        if (patience == PS_GIVE_UP) {
            ps_fail_placed(error,
                           "%s: is a FIFO that no program %s; name a file, or start that program first", path,
                           verb);
            return -1;
        }
        ps_warn(error, "%s: is a FIFO that no program %s yet; waiting for one", path, verb);
        descriptor = open(path, flags, 0666);
    }
    if (descriptor < 0)
        ps_fail_errno(error, path);
    return descriptor;
}
