// The frames that processes show on their X servers: which server each uses, and which window counts.
//
// A connection is kept to the end, since a server that loses its last client resets, and meanwhile turns away
// a game that is starting.
#include "display.h"

#include "../system.h"
#include "x_server.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum {
    MOST_SERVERS = 16,
    MOST_ATTEMPTS = 3,
    RETRY_US = 500000,
    STEADY_FRAMES = 6,
    ABANDONED_US = 1000000, // a window that has been still for so long may give way to a smaller one
};

struct process {
    pid_t pid;                  // or 0
    struct ps_x_server *server; // or NULL
    int number;                 // of its display
    uint32_t attempts;
    uint64_t retry_us;
    char failure[128]; // if it has no server

    struct ps_window_event last; // frame that counted; its window is 0 if that is hidden, or there was none
    uint32_t other_frames;       // since then, in other windows
    bool is_steady;              // that window has been
    struct ps_showing showing;
};

struct ps_display {
    struct ps_x_server *servers[MOST_SERVERS];
    size_t server_count;
    struct process processes[PS_MOST_WATCHED];
    struct process *selected; // or NULL
    struct ps_frame_queue *queue;
    bool was_swamped;
    char explanation[256];
};

struct ps_display *ps_display_create(void)
{
    return ps_alloc(1, sizeof(struct ps_display));
}

void ps_display_destroy(struct ps_display *display)
{
    for (size_t i = 0; i < display->server_count; i++)
        ps_x_server_close(display->servers[i]);
    free(display);
}

// Takes over the socket.
static struct ps_x_server *server_at(struct ps_display *display, const struct ps_x_socket *socket,
                                     struct ps_error *error)
{
    for (size_t i = 0; i < display->server_count; i++)
        if (ps_x_server_is(display->servers[i], socket) && !ps_x_server_failure(display->servers[i])) {
            close(socket->fd);
            return display->servers[i];
        }
    if (display->server_count == MOST_SERVERS) {
        close(socket->fd);
        ps_fail(error, "%d connections to X servers have been made, which is the limit", MOST_SERVERS);
        return NULL;
    }
    struct ps_x_server *server = ps_x_server_open(socket, error);
    if (server)
        display->servers[display->server_count++] = server;
    return server;
}

static void connect_process(struct ps_display *display, struct process *process)
{
    struct ps_x_socket socket;
    struct ps_error error = {0};
    struct ps_x_server *server =
        ps_x_socket_open(&socket, process->pid, &error) ? server_at(display, &socket, &error) : NULL;
    // The first failure is the cause: by the last, the process may be ending.
    if (process->attempts++ == 0)
        snprintf(process->failure, sizeof process->failure, "%.127s", error.message);
    process->retry_us = ps_clock_us() + RETRY_US;
    if (!server)
        return;
    process->server = server;
    process->number = socket.number;
    ps_x_server_watch(server, process->pid);
}

static bool is_watched(const struct process *process)
{
    return process && process->server && !ps_x_server_failure(process->server);
}

static struct process *find_process(struct ps_display *display, pid_t pid)
{
    for (size_t i = 0; i < PS_MOST_WATCHED; i++)
        if (display->processes[i].pid == pid)
            return &display->processes[i];
    return NULL;
}

// Returns NULL if every place is taken by a live process. The last is kept for the selected one.
static struct process *add_process(struct ps_display *display, pid_t pid, bool is_selected)
{
    for (size_t i = 0; i < (is_selected ? PS_MOST_WATCHED : PS_MOST_WATCHED - 1); i++) {
        struct process *process = &display->processes[i];
        if (process != display->selected &&
            (!process->pid || kill(process->pid, 0) != 0 || i == PS_MOST_WATCHED - 1)) {
            *process = (struct process){.pid = pid};
            return process;
        }
    }
    return NULL;
}

// One window's frames count, since a game may draw in two for each frame. A stutter must not hand the count
// to a console or a spinner that draws on.
static bool takes_over(struct process *process, const struct ps_window_event *frame)
{
    const struct ps_window_event *last = &process->last;
    const uint64_t still_us = frame->us - PS_MIN(last->us, frame->us);
    process->other_frames++;
    if (!last->window || (!process->is_steady && still_us > PS_STREAK_PAUSE_US))
        return true;
    if (frame->streak < STEADY_FRAMES)
        return false;
    return frame->pixels > last->pixels ||
           (process->other_frames >= STEADY_FRAMES && (!process->is_steady || still_us > ABANDONED_US));
}

static void take_event(struct ps_display *display, struct process *process,
                       const struct ps_window_event *event)
{
    const bool is_same = event->window == process->last.window;
    display->was_swamped |= event->kind == PS_WINDOW_SWAMPED && process == display->selected;
    if (event->kind != PS_WINDOW_FRAME) {
        if (is_same)
            process->last.window = 0;
        return;
    }
    if (!is_same && !takes_over(process, event))
        return;
    // If both windows are drawn in each frame, this one has been counted.
    const bool is_counted =
        !is_same && process->last.window && process->other_frames == 1 && event->streak >= STEADY_FRAMES;
    if (process == display->selected && !is_counted)
        ps_frame_queue_add(
            display->queue,
            (struct ps_seen_frame){.us = event->us, .count = 1, .was_hidden = !is_same && process->last.us});
    process->last = *event;
    process->other_frames = 0;
    process->is_steady = (is_same && process->is_steady) || event->streak >= STEADY_FRAMES;
    if (event->streak >= STEADY_FRAMES)
        process->showing = (struct ps_showing){
            process->showing.first_us ? process->showing.first_us : event->us, event->us, event->pixels};
}

static void connect_if_due(struct ps_display *display, struct process *process)
{
    if (process && !is_watched(process) && process->attempts < MOST_ATTEMPTS &&
        ps_clock_us() >= process->retry_us)
        connect_process(display, process);
}

void ps_display_read(struct ps_display *display)
{
    connect_if_due(display, display->selected);
    for (size_t i = 0; i < display->server_count; i++) {
        size_t count = 0;
        const struct ps_window_event *events = ps_x_server_read(display->servers[i], &count);
        for (size_t j = 0; j < count; j++) {
            struct process *process = find_process(display, events[j].pid);
            if (process && process->server == display->servers[i])
                take_event(display, process, &events[j]);
        }
    }
}

struct ps_showing ps_display_showing(struct ps_display *display, pid_t pid)
{
    ps_display_read(display);
    struct process *process = find_process(display, pid);
    if (!process)
        process = add_process(display, pid, false);
    connect_if_due(display, process);
    return process ? process->showing : (struct ps_showing){0};
}

void ps_display_select(struct ps_display *display, pid_t pid, struct ps_frame_queue *queue)
{
    display->selected = NULL;
    if (!pid)
        return;
    ps_display_read(display);
    struct process *process = find_process(display, pid);
    display->selected = process ? process : add_process(display, pid, true);
    display->queue = queue;
    // It may have executed another program, with another DISPLAY.
    display->selected->server = NULL;
    display->selected->attempts = 0;
    connect_process(display, display->selected);
}

bool ps_display_is_watched(const struct ps_display *display)
{
    return is_watched(display->selected);
}

bool ps_display_was_swamped(const struct ps_display *display)
{
    return display->was_swamped;
}

const char *ps_display_explain(struct ps_display *display)
{
    const struct process *process = display->selected;
    if (!process->server)
        return process->failure;
    const char *failure = ps_x_server_failure(process->server);
    snprintf(display->explanation, sizeof display->explanation, "display :%d %s", process->number,
             failure ? failure : "reported no drawing by the program");
    return display->explanation;
}
