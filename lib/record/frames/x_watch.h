// Watching the windows of some processes, over one connection to an X server.
// These calls wait for the server.
#ifndef PROFSTREAM_RECORD_FRAMES_X_WATCH_H
#define PROFSTREAM_RECORD_FRAMES_X_WATCH_H

#include "x_socket.h"

#include <stddef.h>

// Watching one more takes the place of the first.
enum { PS_MOST_WATCHED = 64 };

struct ps_window_event {
    enum {
        PS_WINDOW_FRAME,
        PS_WINDOW_HIDDEN,  // unmapped, minimised, wholly covered or destroyed
        PS_WINDOW_SWAMPED, // drawn in so often that reports would slow the game, so none come for a while
    } kind;
    pid_t pid;
    uint32_t window;

    // Of a frame.
    uint64_t us;     // by ps_clock_us; it never falls
    uint64_t pixels; // in the window
    uint32_t streak; // the window's frames so far with no long pause between them
};

// A longer pause ends a streak.
enum { PS_STREAK_PAUSE_US = 250000 };

// Zeroed, it is empty.
struct ps_pid_set {
    pid_t items[PS_MOST_WATCHED];
    size_t total; // that were ever added
};

void ps_pid_set_add(struct ps_pid_set *set, pid_t pid);

struct ps_x_listener {
    void (*on_event)(void *context, struct ps_window_event event);
    void *context;
};

struct ps_x_watch;

// Shutting the socket down ends any wait, and the watch. Close it even after a failure.
struct ps_x_watch *ps_x_watch_open(const struct ps_x_socket *socket, struct ps_x_listener listener);
void ps_x_watch_close(struct ps_x_watch *watch);

// Returns what has ended the watch, as words to follow the display's name, or NULL while it lasts.
const char *ps_x_watch_failure(const struct ps_x_watch *watch);

void ps_x_watch_set_pids(struct ps_x_watch *watch, const struct ps_pid_set *pids);

// Waits for news, and passes it on. Returns true if `wake` has become readable.
bool ps_x_watch_step(struct ps_x_watch *watch, int wake);

#endif
