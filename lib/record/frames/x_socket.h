// Reaching the X server that another process would reach, if that is on this machine.
#ifndef PROFSTREAM_RECORD_FRAMES_X_SOCKET_H
#define PROFSTREAM_RECORD_FRAMES_X_SOCKET_H

#include "profstream/base/error.h"

#include <stdint.h>
#include <sys/types.h>

#define PS_X_COOKIE_NAME "MIT-MAGIC-COOKIE-1"

enum { PS_X_COOKIE_BYTES = 16 };

struct ps_x_socket {
    int fd;       // connected, with nothing sent yet
    int number;   // of the display
    pid_t server; // that listens; with the number, it tells one server from another
    bool has_cookie;
    char cookie[PS_X_COOKIE_BYTES];
};

// Goes by the DISPLAY, XAUTHORITY and HOME that the process started with, and by its own view of the files.
// It does not wait for the server.
bool ps_x_socket_open(struct ps_x_socket *socket, pid_t pid, struct ps_error *error);

#endif
