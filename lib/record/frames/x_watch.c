// Hearing from an X server, through its DAMAGE extension, when the windows of some processes are drawn in.
//
// The server never waits for us: what we do not read, it keeps. We grab nothing, and select only events that
// any number of clients may select. An error means that a window has just gone, and is passed over.
#include "x_watch.h"

#include "../system.h"
#include "drawing.h"
#include "x_windows.h"

#include "profstream/base/alloc.h"

#include <fcntl.h>
#include <poll.h>
#include <xcb/damage.h>

enum {
    MOST_WINDOWS = 1024,
    // A window that appears within another program's may go unannounced, so we look for those: often at
    // first, and then ever more rarely.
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
    // Even so each rectangle costs the server time that the game may wait for. Past this many in a span,
    // which take a few percent of it, we let go of the window for a while.
    MOST_RECTANGLES = 25000,
    SPAN_MS = 100,
    RESPITE_US = 5000000,
};

// From DAMAGE and the ICCCM.
enum { MORE_RECTANGLES = 0x80, ICONIC_STATE = 3 };

struct window {
    xcb_window_t id;
    pid_t pid;
    xcb_damage_damage_t damage;
    uint32_t creation;   // the number of the request that made that, which reports the whole window
    uint32_t rectangles; // since more of the window may have become visible
    uint32_t span, span_rectangles; // by the server's clock
    uint64_t resume_us;             // 0 unless we have let go
    bool is_minimised, is_in_report;
    struct ps_box box; // around the rectangles of the report so far
    struct ps_drawing drawing;
    uint64_t frame_us;
    uint32_t streak;
};

struct ps_x_watch {
    xcb_connection_t *connection;
    struct ps_x_listener listener;
    const char *refusal; // or NULL
    uint8_t damage_event;
    xcb_atom_t wm_state;
    struct ps_pid_set watched;
    struct window *windows;
    size_t window_count, window_capacity;
    uint64_t search_us, search_pause_us;
    uint64_t report_us;
    uint64_t millisecond, events; // the last in which events were read, and how many
    uint32_t lag_ms;              // our clock less the server's, once `report_us` is set
};

// Windows

static struct window *window_of(const struct ps_x_watch *watch, xcb_window_t id)
{
    for (size_t i = 0; i < watch->window_count; i++)
        if (watch->windows[i].id == id)
            return &watch->windows[i];
    return NULL;
}

static void select_events(const struct ps_x_watch *watch, xcb_window_t id, uint32_t mask)
{
    xcb_change_window_attributes(watch->connection, id, XCB_CW_EVENT_MASK, &mask);
}

// Every level but the raw one joins the reports of two frames.
static void create_damage(const struct ps_x_watch *watch, struct window *window)
{
    const uint8_t level = XCB_DAMAGE_REPORT_LEVEL_RAW_RECTANGLES;
    window->creation = xcb_damage_create(watch->connection, window->damage, window->id, level).sequence;
    // An event bears the number of our last request, so later ones must have another.
    xcb_no_operation(watch->connection);
}

static void watch_window(struct ps_x_watch *watch, xcb_window_t id, pid_t pid)
{
    if (window_of(watch, id) || watch->window_count == MOST_WINDOWS)
        return;
    watch->windows =
        ps_grow(watch->windows, &watch->window_capacity, watch->window_count + 1, sizeof *watch->windows);
    struct window *window = &watch->windows[watch->window_count++];
    *window = (struct window){.id = id, .pid = pid, .damage = xcb_generate_id(watch->connection)};
    select_events(watch, id,
                  XCB_EVENT_MASK_STRUCTURE_NOTIFY | XCB_EVENT_MASK_VISIBILITY_CHANGE |
                      XCB_EVENT_MASK_PROPERTY_CHANGE);
    create_damage(watch, window);
}

static size_t count_of(const struct ps_pid_set *pids)
{
    return PS_MIN(pids->total, PS_MOST_WATCHED);
}

static bool has_pid(const struct ps_pid_set *pids, pid_t pid)
{
    for (size_t i = 0; i < count_of(pids); i++)
        if (pids->items[i] == pid)
            return true;
    return false;
}

void ps_pid_set_add(struct ps_pid_set *set, pid_t pid)
{
    if (!has_pid(set, pid))
        set->items[set->total++ % PS_MOST_WATCHED] = pid;
}

static void search(struct ps_x_watch *watch)
{
    size_t count = 0;
    struct ps_x_window *found =
        ps_x_find_windows(watch->connection, watch->watched.items, count_of(&watch->watched), &count);
    for (size_t i = 0; i < count; i++) {
        // The window that replaces this one is likely to have the same parent.
        if (!window_of(watch, found[i].id))
            select_events(watch, found[i].parent, XCB_EVENT_MASK_SUBSTRUCTURE_NOTIFY);
        watch_window(watch, found[i].id, found[i].pid);
    }
    free(found);
    for (struct window *window = watch->windows; window && window < watch->windows + watch->window_count;
         window++) {
        if (!window->resume_us || ps_clock_us() < window->resume_us)
            continue;
        *window = (struct window){.id = window->id,
                                  .pid = window->pid,
                                  .damage = window->damage,
                                  .is_minimised = window->is_minimised};
        create_damage(watch, window);
    }
    watch->search_pause_us = PS_MIN(watch->search_pause_us * 5 / 4, LAST_SEARCH_US);
    // While a game draws, it can only be another process's window that we would miss.
    const uint64_t now_us = ps_clock_us();
    watch->search_us =
        now_us + watch->search_pause_us * (now_us < watch->report_us + PS_STREAK_PAUSE_US ? 4 : 1);
}

static bool is_minimised(const struct ps_x_watch *watch, xcb_window_t id)
{
    xcb_connection_t *connection = watch->connection;
    xcb_get_property_reply_t *reply = xcb_get_property_reply(
        connection, xcb_get_property(connection, false, id, watch->wm_state, watch->wm_state, 0, 1), NULL);
    const bool is_iconic = reply && reply->format == 32 && reply->length > 0 &&
                           *(const uint32_t *)xcb_get_property_value(reply) == ICONIC_STATE;
    free(reply);
    return is_iconic;
}

// Events

static void report_hidden(struct ps_x_watch *watch, const struct window *window)
{
    if (window)
        watch->listener.on_event(
            watch->listener.context,
            (struct ps_window_event){.kind = PS_WINDOW_HIDDEN, .pid = window->pid, .window = window->id});
}

// The server's stamp is right however late we read it, but is in whole milliseconds.
// Our clock gives the rest.
static uint64_t time_of(struct ps_x_watch *watch, xcb_timestamp_t stamp_ms)
{
    const uint64_t now_us = ps_clock_us();
    const uint32_t lag_ms = (uint32_t)(now_us / 1000) - stamp_ms;
    // The two clocks are nearly always one. If not, the least lag that is seen is their difference.
    enum { MOST_FIRST_LAG_MS = 60000 };
    if (!watch->report_us)
        watch->lag_ms = lag_ms <= MOST_FIRST_LAG_MS ? 0 : lag_ms;
    if ((int32_t)(lag_ms - watch->lag_ms) < 0)
        watch->lag_ms = lag_ms;
    const uint64_t late_us = (uint64_t)(lag_ms - watch->lag_ms) * 1000;
    const uint64_t us = late_us ? now_us - PS_MIN(now_us % 1000 + late_us - 999, now_us) : now_us;
    return watch->report_us = PS_MAX(watch->report_us, us);
}

static void add_rectangle(struct window *window, xcb_rectangle_t area)
{
    const struct ps_box box = {area.x, area.y, area.x + area.width, area.y + area.height};
    const struct ps_box all = window->is_in_report ? window->box : box;
    window->box = (struct ps_box){PS_MIN(all.left, box.left), PS_MIN(all.top, box.top),
                                  PS_MAX(all.right, box.right), PS_MAX(all.bottom, box.bottom)};
}

// Says whether it did.
static bool let_go_if_swamped(struct ps_x_watch *watch, struct window *window, xcb_timestamp_t stamp_ms)
{
    window->span_rectangles = stamp_ms / SPAN_MS == window->span ? window->span_rectangles + 1 : 1;
    window->span = stamp_ms / SPAN_MS;
    if (window->span_rectangles <= MOST_RECTANGLES)
        return false;
    xcb_damage_destroy(watch->connection, window->damage);
    window->resume_us = ps_clock_us() + RESPITE_US;
    watch->listener.on_event(
        watch->listener.context,
        (struct ps_window_event){.kind = PS_WINDOW_SWAMPED, .pid = window->pid, .window = window->id});
    return true;
}

static void on_damage(struct ps_x_watch *watch, const xcb_damage_notify_event_t *event, uint32_t request)
{
    struct window *window = window_of(watch, event->drawable);
    if (!window || request == window->creation || window->resume_us ||
        let_go_if_swamped(watch, window, event->timestamp))
        return;
    if (window->rectangles < RENEWAL_RECTANGLES && ++window->rectangles == RENEWAL_RECTANGLES) {
        xcb_damage_destroy(watch->connection, window->damage);
        create_damage(watch, window);
    }
    add_rectangle(window, event->area);
    window->is_in_report = event->level & MORE_RECTANGLES;
    if (window->is_in_report)
        return;
    const uint64_t us = time_of(watch, event->timestamp);
    const uint64_t pixels = (uint64_t)event->geometry.width * event->geometry.height;
    if (!ps_drawing_add(&window->drawing, window->box, pixels, us))
        return;
    window->streak = us - window->frame_us > PS_STREAK_PAUSE_US ? 1 : window->streak + 1;
    window->frame_us = us;
    // Xwayland lets a minimised window draw, once a second.
    if (window->is_minimised)
        report_hidden(watch, window);
    watch->listener.on_event(
        watch->listener.context,
        (struct ps_window_event){PS_WINDOW_FRAME, window->pid, window->id, us, pixels, window->streak});
}

static void on_arrival(struct ps_x_watch *watch, xcb_window_t id)
{
    const pid_t pid = window_of(watch, id) ? 0 : ps_x_owner(watch->connection, id);
    if (pid && has_pid(&watch->watched, pid))
        watch_window(watch, id, pid);
}

// The server destroys the damage object with its window.
static void on_destruction(struct ps_x_watch *watch, struct window *window)
{
    report_hidden(watch, window);
    if (window)
        *window = watch->windows[--watch->window_count];
}

static void on_visibility(struct ps_x_watch *watch, const xcb_visibility_notify_event_t *event)
{
    struct window *window = window_of(watch, event->window);
    if (event->state == XCB_VISIBILITY_FULLY_OBSCURED)
        report_hidden(watch, window);
    else if (window)
        window->rectangles = 0;
}

static void on_property(struct ps_x_watch *watch, const xcb_property_notify_event_t *event)
{
    struct window *window = event->atom == watch->wm_state ? window_of(watch, event->window) : NULL;
    if (!window)
        return;
    window->is_minimised = is_minimised(watch, window->id);
    if (window->is_minimised)
        report_hidden(watch, window);
}

static void on_event(struct ps_x_watch *watch, const xcb_generic_event_t *event)
{
    const uint8_t type = event->response_type;
    if (type == watch->damage_event) {
        on_damage(watch, (const xcb_damage_notify_event_t *)event, event->full_sequence);
    } else if (type == XCB_CREATE_NOTIFY) {
        on_arrival(watch, ((const xcb_create_notify_event_t *)event)->window);
    } else if (type == XCB_REPARENT_NOTIFY) {
        on_arrival(watch, ((const xcb_reparent_notify_event_t *)event)->window);
    } else if (type == XCB_DESTROY_NOTIFY) {
        on_destruction(watch, window_of(watch, ((const xcb_destroy_notify_event_t *)event)->window));
    } else if (type == XCB_UNMAP_NOTIFY) {
        report_hidden(watch, window_of(watch, ((const xcb_unmap_notify_event_t *)event)->window));
    } else if (type == XCB_VISIBILITY_NOTIFY) {
        on_visibility(watch, (const xcb_visibility_notify_event_t *)event);
    } else if (type == XCB_PROPERTY_NOTIFY) {
        on_property(watch, (const xcb_property_notify_event_t *)event);
    } else if (type == 0 && ((const xcb_generic_error_t *)event)->error_code == XCB_WINDOW) {
        on_destruction(watch, window_of(watch, ((const xcb_generic_error_t *)event)->resource_id));
    }
}

// The connection

// Returns NULL, or the failure.
static const char *greet(struct ps_x_watch *watch, struct ps_x_socket socket)
{
    char name[] = PS_X_COOKIE_NAME;
    xcb_auth_info_t authority = {sizeof name - 1, name, PS_X_COOKIE_BYTES, socket.cookie};
    // libxcb closes the descriptor that it is given, at a time of its own.
    const int fd = fcntl(socket.fd, F_DUPFD_CLOEXEC, 0);
    xcb_connection_t *connection = watch->connection =
        xcb_connect_to_fd(fd, socket.has_cookie ? &authority : NULL);
    if (xcb_connection_has_error(connection))
        return "refused the connection";
    const xcb_query_extension_reply_t *damage = xcb_get_extension_data(connection, &xcb_damage_id);
    if (!damage || !damage->present)
        return "has no DAMAGE extension";
    watch->damage_event = damage->first_event + XCB_DAMAGE_NOTIFY;
    xcb_discard_reply(connection, xcb_damage_query_version(connection, 1, 1).sequence);
    if (!ps_x_knows_our_pids(connection))
        return "cannot say which windows are the program's: it lacks X-Resource, or lies outside our "
               "container";
    xcb_intern_atom_reply_t *atom = xcb_intern_atom_reply(
        connection, xcb_intern_atom(connection, false, strlen("WM_STATE"), "WM_STATE"), NULL);
    watch->wm_state = atom ? atom->atom : XCB_ATOM_NONE;
    free(atom);
    for (xcb_screen_iterator_t at = xcb_setup_roots_iterator(xcb_get_setup(connection)); at.rem > 0;
         xcb_screen_next(&at))
        select_events(watch, at.data->root, XCB_EVENT_MASK_SUBSTRUCTURE_NOTIFY);
    return NULL;
}

struct ps_x_watch *ps_x_watch_open(const struct ps_x_socket *socket, struct ps_x_listener listener)
{
    struct ps_x_watch *watch = ps_alloc(1, sizeof *watch);
    *watch = (struct ps_x_watch){.listener = listener, .search_pause_us = FIRST_SEARCH_US};
    watch->refusal = greet(watch, *socket);
    return watch;
}

void ps_x_watch_close(struct ps_x_watch *watch)
{
    xcb_disconnect(watch->connection);
    free(watch->windows);
    free(watch);
}

const char *ps_x_watch_failure(const struct ps_x_watch *watch)
{
    return !watch->refusal && xcb_connection_has_error(watch->connection) ? "went away" : watch->refusal;
}

void ps_x_watch_set_pids(struct ps_x_watch *watch, const struct ps_pid_set *pids)
{
    watch->watched = *pids;
    watch->search_pause_us = FIRST_SEARCH_US;
    search(watch);
}

// Returns how many there were.
static uint64_t take_events(struct ps_x_watch *watch, xcb_generic_event_t *(*next)(xcb_connection_t *))
{
    uint64_t count = 0;
    for (xcb_generic_event_t *event; count < BACKLOG_EVENTS && (event = next(watch->connection)); count++) {
        on_event(watch, event);
        free(event);
    }
    return count;
}

static void rest_in_flood(struct ps_x_watch *watch, uint64_t count)
{
    const uint64_t millisecond = ps_clock_us() / 1000;
    watch->events = count + (millisecond == watch->millisecond ? watch->events : 0);
    watch->millisecond = millisecond;
    if (watch->events >= FLOOD_EVENTS && count < BACKLOG_EVENTS)
        poll(NULL, 0, FLOOD_REST_MS);
}

bool ps_x_watch_step(struct ps_x_watch *watch, int wake)
{
    // Both flushing and waiting for a reply may read events, which poll would then not see.
    xcb_flush(watch->connection);
    if (take_events(watch, xcb_poll_for_queued_event) > 0)
        return false;
    struct pollfd polled[] = {{xcb_get_file_descriptor(watch->connection), POLLIN, 0}, {wake, POLLIN, 0}};
    const uint64_t start_us = ps_clock_us();
    poll(polled, PS_COUNT(polled),
         (int)((watch->search_us - PS_MIN(start_us, watch->search_us) + 999) / 1000));
    rest_in_flood(watch, take_events(watch, xcb_poll_for_event));
    if (ps_clock_us() >= watch->search_us)
        search(watch);
    return polled[1].revents != 0;
}
