// Opening a path that may be a FIFO, with nobody at its other end.
#ifndef PROFSTREAM_BASE_FILE_H
#define PROFSTREAM_BASE_FILE_H

#include "profstream/base/error.h"

// What to do when nobody has opened a FIFO's other end after a short while.
enum ps_patience {
    PS_GIVE_UP, // a file belongs here
    PS_WAIT_ON, // with a warning: a stream's other end may be started at any time
};

// Returns a descriptor that children do not inherit, or -1. `flags` are those of open(2).
int ps_file_open(const char *path, int flags, enum ps_patience patience, struct ps_error *error);

#endif
