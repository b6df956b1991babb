// Hearing from an X server when the windows of some processes are drawn in. No pixel is read.
//
// A thread of its own talks to the server, so that no call here waits for it.
#ifndef PROFSTREAM_RECORD_FRAMES_X_SERVER_H
#define PROFSTREAM_RECORD_FRAMES_X_SERVER_H

#include "x_socket.h"

// Watching one more takes the place of the first.
enum { PS_MOST_WATCHED = 64 };

struct ps_window_event {
    enum { PS_WINDOW_FRAME, PS_WINDOW_HIDDEN } kind; // unmapped, minimised, wholly covered or destroyed
    pid_t pid;
    uint32_t window;

    // Of a frame.
    uint64_t us;     // by ps_clock_us; it never falls
    uint64_t pixels; // in the window
    uint32_t streak; // the window's frames so far with no long pause between them
};

// A longer pause ends a streak.
enum { PS_STREAK_PAUSE_US = 250000 };

struct ps_x_server;

// Takes over the socket, even if it fails.
struct ps_x_server *ps_x_server_open(const struct ps_x_socket *socket, struct ps_error *error);
void ps_x_server_close(struct ps_x_server *server);

// Says whether the socket leads to this server.
bool ps_x_server_is(const struct ps_x_server *server, const struct ps_x_socket *socket);

// Returns what has ended the watch, as words to follow the display's name, or NULL while it lasts.
const char *ps_x_server_failure(const struct ps_x_server *server);

void ps_x_server_watch(struct ps_x_server *server, pid_t pid);

// Returns the events since the last call, in order. They are valid until the next.
const struct ps_window_event *ps_x_server_read(struct ps_x_server *server, size_t *count);

#endif
