// Hearing from an X server, through its DAMAGE extension, when the windows of some processes are drawn in.
//
// The server never waits for us: what we do not read, it keeps. We grab nothing, and select only events that
// any number of clients may select. An error means that a window has just gone, and is passed over.
#include "x_server.h"

#include "../system.h"
#include "drawing.h"
#include "x_windows.h"

#include "profstream/base/alloc.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>
#include <xcb/damage.h>

enum {
    MOST_WINDOWS = 1024,
    MOST_EVENTS = 1 << 18,
    // A window that appears within another program's may go unannounced, so we look for those while no frames
    // come: often at first, and then ever more rarely.
    FIRST_SEARCH_US = 20000,
    LAST_SEARCH_US = 1000000,
    // The server adds each rectangle to a region that it never clears, and scattered ones make that ever
    // slower. A new damage object's region is all that is visible, which no rectangle changes.
    RENEWAL_RECTANGLES = 256,
    // The server makes a system call for each report until our socket is full, and from then on gathers them.
    // So while they come thick and fast we let it fill, unless we are falling behind.
    FLOOD_EVENTS = 32, // in a millisecond
    BACKLOG_EVENTS = 4096,
    FLOOD_REST_MS = 8,
};

// From DAMAGE and the ICCCM.
enum { MORE_RECTANGLES = 0x80, ICONIC_STATE = 3 };

struct window {
    xcb_window_t id;
    pid_t pid;
    xcb_damage_damage_t damage;
    uint32_t creation;   // the number of the request that made that, which reports the whole window
    uint32_t rectangles; // since more of the window may have become visible
    bool is_minimised, is_in_report;
    struct ps_box box; // around the rectangles of the report so far
    struct ps_drawing drawing;
    uint64_t frame_us;
    uint32_t streak;
};

struct events {
    struct ps_window_event *items;
    size_t count, capacity;
};

struct pids {
    pid_t items[PS_MOST_WATCHED];
    size_t total; // so far
};

struct ps_x_server {
    struct ps_x_socket socket; // shutting it down ends any wait of the thread's
    int wake;                  // an eventfd
    struct ps_worker *worker;
    _Atomic(const char *) failure;
    struct events taken;

    // Under the worker's lock.
    struct pids wanted;
    struct events queued;

    // The thread's own.
    xcb_connection_t *connection;
    uint8_t damage_event;
    xcb_atom_t wm_state;
    struct pids watched;
    struct window *windows;
    size_t window_count, window_capacity;
    uint64_t search_us, search_pause_us;
    uint64_t report_us;
    uint64_t millisecond, events; // the last in which events were read, and how many
    uint32_t lag_ms;              // our clock less the server's, once `report_us` is set
};

// Windows

static struct window *window_of(const struct ps_x_server *server, xcb_window_t id)
{
    for (size_t i = 0; i < server->window_count; i++)
        if (server->windows[i].id == id)
            return &server->windows[i];
    return NULL;
}

static void select_events(const struct ps_x_server *server, xcb_window_t id, uint32_t mask)
{
    xcb_change_window_attributes(server->connection, id, XCB_CW_EVENT_MASK, &mask);
}

// Every level but the raw one joins the reports of two frames.
static void create_damage(const struct ps_x_server *server, struct window *window)
{
    window->creation = xcb_damage_create(server->connection, window->damage, window->id,
                                         XCB_DAMAGE_REPORT_LEVEL_RAW_RECTANGLES)
                           .sequence;
    // An event bears the number of our last request, so later ones must have another.
    xcb_no_operation(server->connection);
}

static void watch_window(struct ps_x_server *server, xcb_window_t id, pid_t pid)
{
    if (window_of(server, id) || server->window_count == MOST_WINDOWS)
        return;
    server->windows =
        ps_grow(server->windows, &server->window_capacity, server->window_count + 1, sizeof *server->windows);
    struct window *window = &server->windows[server->window_count++];
    *window = (struct window){.id = id, .pid = pid, .damage = xcb_generate_id(server->connection)};
    select_events(server, id,
                  XCB_EVENT_MASK_STRUCTURE_NOTIFY | XCB_EVENT_MASK_VISIBILITY_CHANGE |
                      XCB_EVENT_MASK_PROPERTY_CHANGE);
    create_damage(server, window);
}

static size_t count_of(const struct pids *pids)
{
    return PS_MIN(pids->total, PS_MOST_WATCHED);
}

static bool has_pid(const struct pids *pids, pid_t pid)
{
    for (size_t i = 0; i < count_of(pids); i++)
        if (pids->items[i] == pid)
            return true;
    return false;
}

static void search(struct ps_x_server *server)
{
    size_t count = 0;
    struct ps_x_window *found =
        ps_x_find_windows(server->connection, server->watched.items, count_of(&server->watched), &count);
    for (size_t i = 0; i < count; i++) {
        // The window that replaces this one is likely to have the same parent.
        if (!window_of(server, found[i].id))
            select_events(server, found[i].parent, XCB_EVENT_MASK_SUBSTRUCTURE_NOTIFY);
        watch_window(server, found[i].id, found[i].pid);
    }
    free(found);
    server->search_pause_us = PS_MIN(server->search_pause_us * 5 / 4, LAST_SEARCH_US);
    server->search_us = ps_clock_us() + server->search_pause_us;
}

static bool is_minimised(const struct ps_x_server *server, xcb_window_t id)
{
    xcb_connection_t *connection = server->connection;
    xcb_get_property_reply_t *reply = xcb_get_property_reply(
        connection, xcb_get_property(connection, false, id, server->wm_state, server->wm_state, 0, 1), NULL);
    const bool is_iconic = reply && reply->format == 32 && reply->length > 0 &&
                           *(const uint32_t *)xcb_get_property_value(reply) == ICONIC_STATE;
    free(reply);
    return is_iconic;
}

// Events

static void queue(struct ps_x_server *server, struct ps_window_event event)
{
    struct events *queued = &server->queued;
    ps_worker_lock(server->worker);
    if (queued->count < MOST_EVENTS) {
        queued->items = ps_grow(queued->items, &queued->capacity, queued->count + 1, sizeof event);
        queued->items[queued->count++] = event;
    }
    ps_worker_unlock(server->worker);
}

static void queue_hidden(struct ps_x_server *server, const struct window *window)
{
    if (window)
        queue(server,
              (struct ps_window_event){.kind = PS_WINDOW_HIDDEN, .pid = window->pid, .window = window->id});
}

// The server's stamp is right however late we read it, but is in whole milliseconds. Our clock gives the
// rest.
static uint64_t time_of(struct ps_x_server *server, xcb_timestamp_t stamp_ms)
{
    const uint64_t now_us = ps_clock_us();
    const uint32_t lag_ms = (uint32_t)(now_us / 1000) - stamp_ms;
    // The two clocks are nearly always one. If not, the least lag that is seen is their difference.
    enum { MOST_FIRST_LAG_MS = 60000 };
    if (!server->report_us)
        server->lag_ms = lag_ms <= MOST_FIRST_LAG_MS ? 0 : lag_ms;
    if ((int32_t)(lag_ms - server->lag_ms) < 0)
        server->lag_ms = lag_ms;
    const uint64_t late_us = (uint64_t)(lag_ms - server->lag_ms) * 1000;
    const uint64_t us = late_us ? now_us - PS_MIN(now_us % 1000 + late_us - 999, now_us) : now_us;
    return server->report_us = PS_MAX(server->report_us, us);
}

static void add_rectangle(struct window *window, xcb_rectangle_t area)
{
    const struct ps_box box = {area.x, area.y, area.x + area.width, area.y + area.height};
    const struct ps_box all = window->is_in_report ? window->box : box;
    window->box = (struct ps_box){PS_MIN(all.left, box.left), PS_MIN(all.top, box.top),
                                  PS_MAX(all.right, box.right), PS_MAX(all.bottom, box.bottom)};
}

static void on_damage(struct ps_x_server *server, const xcb_damage_notify_event_t *event, uint32_t request)
{
    struct window *window = window_of(server, event->drawable);
    if (!window || request == window->creation)
        return;
    if (window->rectangles < RENEWAL_RECTANGLES && ++window->rectangles == RENEWAL_RECTANGLES) {
        xcb_damage_destroy(server->connection, window->damage);
        create_damage(server, window);
    }
    add_rectangle(window, event->area);
    window->is_in_report = event->level & MORE_RECTANGLES;
    if (window->is_in_report)
        return;
    const uint64_t us = time_of(server, event->timestamp);
    const uint64_t pixels = (uint64_t)event->geometry.width * event->geometry.height;
    if (!ps_drawing_add(&window->drawing, window->box, pixels, us))
        return;
    window->streak = us - window->frame_us > PS_STREAK_PAUSE_US ? 1 : window->streak + 1;
    window->frame_us = us;
    // Xwayland lets a minimised window draw, once a second.
    if (window->is_minimised)
        queue_hidden(server, window);
    queue(server,
          (struct ps_window_event){PS_WINDOW_FRAME, window->pid, window->id, us, pixels, window->streak});
}

static void on_arrival(struct ps_x_server *server, xcb_window_t id)
{
    const pid_t pid = window_of(server, id) ? 0 : ps_x_owner(server->connection, id);
    if (pid && has_pid(&server->watched, pid))
        watch_window(server, id, pid);
}

// The server destroys the damage object with its window.
static void on_destruction(struct ps_x_server *server, struct window *window)
{
    queue_hidden(server, window);
    if (window)
        *window = server->windows[--server->window_count];
}

static void on_visibility(struct ps_x_server *server, const xcb_visibility_notify_event_t *event)
{
    struct window *window = window_of(server, event->window);
    if (event->state == XCB_VISIBILITY_FULLY_OBSCURED)
        queue_hidden(server, window);
    else if (window)
        window->rectangles = 0;
}

static void on_property(struct ps_x_server *server, const xcb_property_notify_event_t *event)
{
    struct window *window = event->atom == server->wm_state ? window_of(server, event->window) : NULL;
    if (!window)
        return;
    window->is_minimised = is_minimised(server, window->id);
    if (window->is_minimised)
        queue_hidden(server, window);
}

static void on_event(struct ps_x_server *server, const xcb_generic_event_t *event)
{
    const uint8_t type = event->response_type;
    if (type == server->damage_event) {
        on_damage(server, (const xcb_damage_notify_event_t *)event, event->full_sequence);
    } else if (type == XCB_CREATE_NOTIFY) {
        on_arrival(server, ((const xcb_create_notify_event_t *)event)->window);
    } else if (type == XCB_REPARENT_NOTIFY) {
        on_arrival(server, ((const xcb_reparent_notify_event_t *)event)->window);
    } else if (type == XCB_DESTROY_NOTIFY) {
        on_destruction(server, window_of(server, ((const xcb_destroy_notify_event_t *)event)->window));
    } else if (type == XCB_UNMAP_NOTIFY) {
        queue_hidden(server, window_of(server, ((const xcb_unmap_notify_event_t *)event)->window));
    } else if (type == XCB_VISIBILITY_NOTIFY) {
        on_visibility(server, (const xcb_visibility_notify_event_t *)event);
    } else if (type == XCB_PROPERTY_NOTIFY) {
        on_property(server, (const xcb_property_notify_event_t *)event);
    } else if (type == 0 && ((const xcb_generic_error_t *)event)->error_code == XCB_WINDOW) {
        on_destruction(server, window_of(server, ((const xcb_generic_error_t *)event)->resource_id));
    }
}

// The thread

// Returns NULL, or the failure.
static const char *greet(struct ps_x_server *server)
{
    char name[] = PS_X_COOKIE_NAME;
    xcb_auth_info_t authority = {sizeof name - 1, name, PS_X_COOKIE_BYTES, server->socket.cookie};
    // libxcb closes the descriptor that it is given, at a time of its own.
    const int fd = fcntl(server->socket.fd, F_DUPFD_CLOEXEC, 0);
    xcb_connection_t *connection = server->connection =
        xcb_connect_to_fd(fd, server->socket.has_cookie ? &authority : NULL);
    if (xcb_connection_has_error(connection))
        return "refused the connection";
    const xcb_query_extension_reply_t *damage = xcb_get_extension_data(connection, &xcb_damage_id);
    if (!damage || !damage->present)
        return "has no DAMAGE extension";
    server->damage_event = damage->first_event + XCB_DAMAGE_NOTIFY;
    xcb_discard_reply(connection, xcb_damage_query_version(connection, 1, 1).sequence);
    if (!ps_x_knows_our_pids(connection))
        return "cannot say which windows are the program's: it lacks X-Resource, or lies outside our "
               "container";
    xcb_intern_atom_reply_t *atom = xcb_intern_atom_reply(
        connection, xcb_intern_atom(connection, false, strlen("WM_STATE"), "WM_STATE"), NULL);
    server->wm_state = atom ? atom->atom : XCB_ATOM_NONE;
    free(atom);
    for (xcb_screen_iterator_t at = xcb_setup_roots_iterator(xcb_get_setup(connection)); at.rem > 0;
         xcb_screen_next(&at))
        select_events(server, at.data->root, XCB_EVENT_MASK_SUBSTRUCTURE_NOTIFY);
    return NULL;
}

static void take_new_pids(struct ps_x_server *server)
{
    eventfd_read(server->wake, &(eventfd_t){0});
    ps_worker_lock(server->worker);
    server->watched = server->wanted;
    ps_worker_unlock(server->worker);
    server->search_pause_us = FIRST_SEARCH_US;
    search(server);
}

// Returns how many there were.
static uint64_t take_events(struct ps_x_server *server, xcb_generic_event_t *(*next)(xcb_connection_t *))
{
    uint64_t count = 0;
    for (xcb_generic_event_t *event; count < BACKLOG_EVENTS && (event = next(server->connection)); count++) {
        on_event(server, event);
        free(event);
    }
    return count;
}

static void rest_in_flood(struct ps_x_server *server, uint64_t count)
{
    const uint64_t millisecond = ps_clock_us() / 1000;
    server->events = count + (millisecond == server->millisecond ? server->events : 0);
    server->millisecond = millisecond;
    if (server->events >= FLOOD_EVENTS && count < BACKLOG_EVENTS)
        poll(NULL, 0, FLOOD_REST_MS);
}

static void take_turn(struct ps_x_server *server)
{
    // Both flushing and waiting for a reply may read events, which poll would then not see.
    xcb_flush(server->connection);
    if (take_events(server, xcb_poll_for_queued_event) > 0)
        return;
    struct pollfd polled[] = {{server->socket.fd, POLLIN, 0}, {server->wake, POLLIN, 0}};
    const uint64_t start_us = ps_clock_us();
    poll(polled, PS_COUNT(polled),
         (int)((server->search_us - PS_MIN(start_us, server->search_us) + 999) / 1000));
    if (polled[1].revents)
        take_new_pids(server);
    rest_in_flood(server, take_events(server, xcb_poll_for_event));
    // While a game draws we look only rarely, for the window of another process.
    enum { BUSY_FACTOR = 4 };
    const uint64_t now_us = ps_clock_us();
    if (now_us < server->search_us)
        return;
    search(server);
    if (now_us < server->report_us + PS_STREAK_PAUSE_US)
        server->search_us += (BUSY_FACTOR - 1) * server->search_pause_us;
}

// Every signal is blocked on this thread, so a write to a server that has gone only fails.
static void run(void *context)
{
    struct ps_x_server *server = context;
    const char *failure = greet(server);
    while (!failure && !xcb_connection_has_error(server->connection))
        take_turn(server);
    xcb_disconnect(server->connection);
    server->failure = failure ? failure : "went away";
}

// The sampler

static void free_server(struct ps_x_server *server)
{
    close(server->socket.fd);
    if (server->wake >= 0)
        close(server->wake);
    free(server->taken.items);
    free(server->queued.items);
    free(server->windows);
    free(server);
}

struct ps_x_server *ps_x_server_open(const struct ps_x_socket *socket, struct ps_error *error)
{
    struct ps_x_server *server = ps_alloc(1, sizeof *server);
    server->socket = *socket;
    server->search_pause_us = FIRST_SEARCH_US;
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
    if (!has_pid(&server->wanted, pid))
        server->wanted.items[server->wanted.total++ % PS_MOST_WATCHED] = pid;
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
