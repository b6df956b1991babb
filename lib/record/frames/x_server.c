// The thread that watches one X server, and the queue from it to the sampler.
#include "x_server.h"

#include "../system.h"

#include "profstream/base/alloc.h"

#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MOST_EVENTS = 1 << 18 };

struct events {
    struct ps_window_event *items;
    size_t count, capacity;
};

struct ps_x_server {
    struct ps_x_socket socket; // shutting it down ends any wait of the thread's
    int wake;                  // an eventfd
    struct ps_worker *worker;
    _Atomic(const char *) failure;
    struct events taken;

    // Under the worker's lock.
    struct ps_pid_set wanted;
    struct events queued;
};

static void queue(void *context, struct ps_window_event event)
{
    struct ps_x_server *server = context;
    struct events *queued = &server->queued;
    ps_worker_lock(server->worker);
    if (queued->count < MOST_EVENTS) {
        queued->items = ps_grow(queued->items, &queued->capacity, queued->count + 1, sizeof event);
        queued->items[queued->count++] = event;
    }
    ps_worker_unlock(server->worker);
}

// Every signal is blocked on this thread, so a write to a server that has gone only fails.
static void run(void *context)
{
    struct ps_x_server *server = context;
    struct ps_x_watch *watch = ps_x_watch_open(&server->socket, (struct ps_x_listener){queue, server});
    while (!ps_x_watch_failure(watch)) {
        if (!ps_x_watch_step(watch, server->wake))
            continue;
        eventfd_read(server->wake, &(eventfd_t){0});
        ps_worker_lock(server->worker);
        const struct ps_pid_set pids = server->wanted;
        ps_worker_unlock(server->worker);
        ps_x_watch_set_pids(watch, &pids);
    }
    server->failure = ps_x_watch_failure(watch);
    ps_x_watch_close(watch);
}

static void free_server(struct ps_x_server *server)
{
    close(server->socket.fd);
    if (server->wake >= 0)
        close(server->wake);
    free(server->taken.items);
    free(server->queued.items);
    free(server);
}

struct ps_x_server *ps_x_server_open(const struct ps_x_socket *socket, struct ps_error *error)
{
    struct ps_x_server *server = ps_alloc(1, sizeof *server);
    server->socket = *socket;
    server->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (server->wake < 0)
        ps_fail_errno(error, "eventfd");
    else if (ps_worker_start(&server->worker, run, server, error))
        return server;
    free_server(server);
    return NULL;
}

void ps_x_server_close(struct ps_x_server *server)
{
    shutdown(server->socket.fd, SHUT_RDWR);
    ps_worker_join(server->worker);
    free_server(server);
}

bool ps_x_server_is(const struct ps_x_server *server, const struct ps_x_socket *socket)
{
    return server->socket.number == socket->number && server->socket.server == socket->server;
}

const char *ps_x_server_failure(const struct ps_x_server *server)
{
    return server->failure;
}

void ps_x_server_watch(struct ps_x_server *server, pid_t pid)
{
    ps_worker_lock(server->worker);
    ps_pid_set_add(&server->wanted, pid);
    ps_worker_unlock(server->worker);
    eventfd_write(server->wake, 1);
}

const struct ps_window_event *ps_x_server_read(struct ps_x_server *server, size_t *count)
{
    ps_worker_lock(server->worker);
    const struct events full = server->queued;
    server->queued = (struct events){server->taken.items, 0, server->taken.capacity};
    ps_worker_unlock(server->worker);
    server->taken = full;
    *count = full.count;
    return full.items;
}
