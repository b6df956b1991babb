// The stream's file and the writer's thread on Linux.
#include "../system.h"

#include "profstream/base/alloc.h"
#include "profstream/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

struct ps_stream_file {
    int fd;
    const char *name;
    bool has_no_reader, is_stale;
};

struct ps_stream_file *ps_stream_file_open(const char *path, struct ps_error *error)
{
    const char *name = path ? path : "stdout";
    const int fd = path ? ps_file_open(path, O_WRONLY | O_CREAT, PS_WAIT_ON, error)
                        : fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (fd < 0) {
        if (!path)
            ps_fail_errno(error, name);
        return NULL;
    }
    struct ps_stream_file *output = ps_alloc(1, sizeof *output);
    *output = (struct ps_stream_file){.fd = fd, .name = name};
    struct stat status;
    output->is_stale = path && fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    return output;
}

static bool fail_to_write(const struct ps_stream_file *output, struct ps_error *error)
{
    return ps_fail_placed(error, "%s: cannot write: %s", output->name, strerror(errno));
}

bool ps_stream_file_write(struct ps_stream_file *output, struct ps_text bytes, struct ps_error *error)
{
    if (output->is_stale && ftruncate(output->fd, 0) != 0)
        return fail_to_write(output, error);
    output->is_stale = false;
    for (size_t at = 0; at < bytes.length;) {
        const ssize_t count = write(output->fd, bytes.bytes + at, bytes.length - at);
        if (count >= 0) {
            at += (size_t)count;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = output->fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            output->has_no_reader = errno == EPIPE;
            return fail_to_write(output, error);
        }
    }
    return true;
}

bool ps_stream_file_close(struct ps_stream_file *output, struct ps_error *error)
{
    // A closed pipe ends us silently, like any filter, but only now that no thread is stopped.
    if (output->has_no_reader) {
        signal(SIGPIPE, SIG_DFL);
        raise(SIGPIPE);
    }
    const bool ok = close(output->fd) == 0 || fail_to_write(output, error);
    free(output);
    return ok;
}

struct ps_worker {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t condition;
    void (*run)(void *context);
    void *context;
};

static void *run_worker(void *context)
{
    const struct ps_worker *worker = context;
    worker->run(worker->context);
    return NULL;
}

bool ps_worker_start(struct ps_worker **worker, void (*run)(void *context), void *context,
                     struct ps_error *error)
{
    struct ps_worker *own = *worker = ps_alloc(1, sizeof *own);
    own->run = run;
    own->context = context;
    pthread_mutex_init(&own->lock, NULL);
    pthread_cond_init(&own->condition, NULL);
    // Signals are for the sampling thread.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int cause = pthread_create(&own->thread, NULL, run_worker, own);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (cause == 0)
        return true;
    free(own);
    return ps_fail(error, "cannot start a thread: %s", strerror(cause));
}

void ps_worker_lock(struct ps_worker *worker)
{
    pthread_mutex_lock(&worker->lock);
}

void ps_worker_unlock(struct ps_worker *worker)
{
    pthread_mutex_unlock(&worker->lock);
}

void ps_worker_wait(struct ps_worker *worker)
{
    pthread_cond_wait(&worker->condition, &worker->lock);
}

void ps_worker_wake(struct ps_worker *worker)
{
    pthread_cond_signal(&worker->condition);
}

void ps_worker_join(struct ps_worker *worker)
{
    pthread_join(worker->thread, NULL);
    pthread_cond_destroy(&worker->condition);
    pthread_mutex_destroy(&worker->lock);
    free(worker);
}
