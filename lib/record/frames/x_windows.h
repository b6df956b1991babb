// Finding the windows that some processes have on an X server. These calls wait for the server.
#ifndef PROFSTREAM_RECORD_FRAMES_X_WINDOWS_H
#define PROFSTREAM_RECORD_FRAMES_X_WINDOWS_H

#include <stdbool.h>
#include <sys/types.h>
#include <xcb/xcb.h>

struct ps_x_window {
    xcb_window_t id, parent;
    pid_t pid;
};

// Returns the outermost windows of the processes, for the caller to free. They may lie at any depth in a
// window manager's frames or Wine's virtual desktop.
struct ps_x_window *ps_x_find_windows(xcb_connection_t *connection, const pid_t *pids, size_t pid_count,
                                      size_t *count);

// Returns the process that the server says has made this resource, or 0.
pid_t ps_x_owner(xcb_connection_t *connection, uint32_t resource);

// Says whether the server knows its clients' processes, and by the ids that we know them by.
bool ps_x_knows_our_pids(xcb_connection_t *connection);

#endif
