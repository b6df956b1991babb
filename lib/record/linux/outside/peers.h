// Finding the process at the other end of a pipe or a Unix socket.
#ifndef PROFSTREAM_RECORD_LINUX_OUTSIDE_PEERS_H
#define PROFSTREAM_RECORD_LINUX_OUTSIDE_PEERS_H

#include "facts.h"
#include "job.h"

#include "profstream/base/map.h"

struct ps_peer {
    enum {
        PS_PEER_SEEN_ONCE, // which is not worth a search
        PS_PEER_WANTED,
        PS_PEER_OWN, // the process itself has the other end, so the wait is for one of its threads
        PS_PEER_FOUND,
        PS_PEER_HIDDEN, // it is another user's, on another machine, or gone
    } status;
    pid_t pid;
    struct ps_process_name name;
    char address[108];        // of a hidden peer's socket, or empty
    uint64_t cpu_us, read_us; // its processor time, and when that was read
};

struct ps_peers;

struct ps_peers *ps_peers_create(pid_t pid);
void ps_peers_destroy(struct ps_peers *peers);

// Returns what is known so far of the descriptor with this link, or NULL if it is no pipe or socket. The
// result is valid until the next call.
struct ps_peer *ps_peers_get(struct ps_peers *peers, uint32_t fd, struct ps_text link);

// Says whether a peer that was found has worked for a good part of the time since this was last asked.
bool ps_peer_is_working(struct ps_peer *peer);

// Returns the only one of the latest peers that is working, or NULL.
const struct ps_peer *ps_peers_working(struct ps_peers *peers);

// Comes at each tick, to take in the last search and start the next.
void ps_peers_tick(struct ps_peers *peers);

#endif
