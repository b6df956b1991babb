// Hearing from an X server when the windows of some processes are drawn in. No pixel is read.
//
// A thread of its own talks to the server, so that no call here waits for it.
#ifndef PROFSTREAM_RECORD_FRAMES_X_SERVER_H
#define PROFSTREAM_RECORD_FRAMES_X_SERVER_H

#include "x_watch.h"

struct ps_x_server;

// Takes over the socket, even if it fails.
struct ps_x_server *ps_x_server_open(const struct ps_x_socket *socket, struct ps_error *error);
void ps_x_server_close(struct ps_x_server *server);

// Says whether the socket leads to this server.
bool ps_x_server_is(const struct ps_x_server *server, const struct ps_x_socket *socket);

// As ps_x_watch_failure.
const char *ps_x_server_failure(const struct ps_x_server *server);

void ps_x_server_watch(struct ps_x_server *server, pid_t pid);

// Returns the events since the last call, in order. They are valid until the next.
const struct ps_window_event *ps_x_server_read(struct ps_x_server *server, size_t *count);

#endif
