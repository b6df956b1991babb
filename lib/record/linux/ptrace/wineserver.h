// Keeping wineserver from tracing a thread while we do.
#ifndef PROFSTREAM_RECORD_LINUX_PTRACE_WINESERVER_H
#define PROFSTREAM_RECORD_LINUX_PTRACE_WINESERVER_H

#include "../process/space.h"

struct ps_wineserver {
    pid_t pid;   // or 0
    int syscall; // that file of /proc, or -1

    enum ps_wineserver_stage {
        PS_WINESERVER_FREE,
        PS_WINESERVER_STOPPING, // it may still be on its way into ptrace
        PS_WINESERVER_LEASHED,  // it will stop before it makes another call
        PS_WINESERVER_WATCHED,  // it runs, and stops at each call
        PS_WINESERVER_STOPPED,
        PS_WINESERVER_ATTACHING, // it has stopped at a call that attaches to a thread
        PS_WINESERVER_PASSING,   // and has been let through
    } stage;
    int signal;        // to pass on
    uint64_t until_us; // it may be kept stopped
};

// Finds the server of a Wine process.
struct ps_wineserver ps_wineserver_find(const struct ps_space *space);

// Says whether we may attach to threads now. If not, ask again after its next stop.
bool ps_wineserver_guard(struct ps_wineserver *server);

void ps_wineserver_take_stop(struct ps_wineserver *server, int status);

// Lets it go as far as is safe, given whether we trace threads or wait to. Returns when to call again at the
// latest, by ps_clock_us.
uint64_t ps_wineserver_release(struct ps_wineserver *server, bool is_tracing, bool is_waiting);

#endif
