// The kernel does not say who has the other end, so we go through the descriptors of the processes that we
// may read. One search serves all the ends that are wanted by then, and the answers are kept.
#include "peers.h"

#include "profstream/base/alloc.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_KNOWN = 4096, MOST_WANTED = 64, MOST_RECENT = 4, LINK_BYTES = 32 };

struct end {
    uint32_t fd;
    char link[LINK_BYTES], other_link[LINK_BYTES];
    mode_t access; // of a pipe's link, which tells its two ends apart
    struct ps_peer peer;
};

struct ps_peers {
    pid_t pid;
    struct ps_map *known;               // from a link to a struct ps_peer
    struct ps_peer recent[MOST_RECENT]; // one for each process; the oldest gives way
    size_t recent_count;
    struct ps_job job;
    bool is_searching;

    // The job's.
    struct end ends[MOST_WANTED];
    size_t count, missing;
    pid_t holder, last_found; // the first is the process being searched
};

// The search

static mode_t access_of(int folder, const char *name)
{
    struct stat status;
    return fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) ? 0 : status.st_mode & (S_IRUSR | S_IWUSR);
}

// Copies one attribute of a Unix socket, as sock_diag(7) gives it. Returns its length, or 0.
static size_t query_socket(uint32_t inode, uint32_t show, uint16_t attribute, void *value, size_t room)
{
    const struct {
        struct nlmsghdr head;
        struct unix_diag_req body;
    } request = {
        {.nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = AF_UNIX,
         .udiag_ino = inode,
         .udiag_show = show,
         .udiag_cookie = {UINT32_MAX, UINT32_MAX}}};
    struct {
        struct nlmsghdr head;
        struct unix_diag_msg body;
        struct nlattr first;
        char value[256];
    } reply = {0};
    const int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
    const bool ok = kernel >= 0 && send(kernel, &request, sizeof request, 0) > 0 &&
                    recv(kernel, &reply, sizeof reply, 0) > 0 &&
                    reply.head.nlmsg_type == SOCK_DIAG_BY_FAMILY && reply.first.nla_type == attribute &&
                    reply.first.nla_len > sizeof reply.first;
    ps_proc_close(kernel);
    const size_t length = ok ? PS_MIN(room, reply.first.nla_len - sizeof reply.first) : 0;
    memcpy(value, reply.value, length);
    return length;
}

// Returns whether there is another end to look for.
static bool name_other_end(pid_t pid, struct end *end)
{
    struct ps_text link = ps_text_of(end->link);
    if (!ps_text_skip(&link, "socket:[")) {
        char path[48];
        snprintf(path, sizeof path, "/proc/%d/fd/%" PRIu32, pid, end->fd);
        end->access = access_of(AT_FDCWD, path);
        memcpy(end->other_link, end->link, sizeof end->link);
        return end->access != 0;
    }
    uint64_t inode = 0;
    uint32_t other = 0;
    ps_text_decimal((struct ps_text){link.bytes, link.length - 1}, &inode);
    if (!query_socket((uint32_t)inode, UDIAG_SHOW_PEER, UNIX_DIAG_PEER, &other, sizeof other) || !other)
        return false;
    char *address = end->peer.address;
    if (query_socket(other, UDIAG_SHOW_NAME, UNIX_DIAG_NAME, address, sizeof end->peer.address - 1) &&
        !*address)
        *address = '@';
    snprintf(end->other_link, sizeof end->other_link, "socket:[%" PRIu32 "]", other);
    return true;
}

static void match_descriptor(void *context, int folder, const char *name, struct ps_text link)
{
    struct ps_peers *peers = context;
    for (struct end *end = peers->ends; end < peers->ends + peers->count; end++) {
        if (end->peer.status != PS_PEER_HIDDEN || !ps_text_is(link, end->other_link) ||
            (end->access && access_of(folder, name) == end->access))
            continue;
        peers->missing--;
        end->peer = (struct ps_peer){.status = peers->holder == peers->pid ? PS_PEER_OWN : PS_PEER_FOUND,
                                     .pid = peers->holder,
                                     .name = ps_name_of_process(peers->holder)};
        if (end->peer.status == PS_PEER_FOUND)
            peers->last_found = peers->holder;
    }
}

static void search_process(struct ps_peers *peers, pid_t pid)
{
    peers->holder = pid;
    if (pid && peers->missing > 0)
        ps_descriptors_visit(pid, match_descriptor, peers);
}

static void search(void *context)
{
    struct ps_peers *peers = context;
    peers->missing = 0;
    for (size_t i = 0; i < peers->count; i++)
        peers->missing += name_other_end(peers->pid, &peers->ends[i]);
    search_process(peers, peers->pid);
    search_process(peers, peers->last_found);
    DIR *processes = peers->missing > 0 ? opendir("/proc") : NULL;
    if (!processes)
        return;
    size_t count = 0, capacity = 0;
    pid_t *pids = NULL;
    for (pid_t pid; (pid = ps_proc_next_id(processes)); pids[count++] = pid)
        pids = ps_grow(pids, &capacity, count + 1, sizeof *pids);
    closedir(processes);
    // The newest come first: a parent often keeps a copy of what it has handed to its child.
    while (count-- > 0)
        if (pids[count] != peers->pid)
            search_process(peers, pids[count]);
    free(pids);
}

// The ticks' side

struct ps_peers *ps_peers_create(pid_t pid)
{
    struct ps_peers *peers = ps_alloc(1, sizeof *peers);
    peers->pid = pid;
    peers->known = ps_map_create(sizeof(struct ps_peer));
    peers->job.run = search;
    peers->job.context = peers;
    return peers;
}

void ps_peers_destroy(struct ps_peers *peers)
{
    ps_job_close(&peers->job);
    ps_map_destroy(peers->known);
    free(peers);
}

struct ps_peer *ps_peers_get(struct ps_peers *peers, uint32_t fd, struct ps_text link)
{
    if (link.length >= LINK_BYTES || (!ps_text_starts(link, "pipe:[") && !ps_text_starts(link, "socket:[")))
        return NULL;
    if (ps_map_count(peers->known) >= MOST_KNOWN)
        ps_map_clear(peers->known);
    bool is_new;
    struct ps_peer *peer = ps_map_value(peers->known, ps_map_add(peers->known, link, &is_new));
    if (is_new || peer->status != PS_PEER_SEEN_ONCE || peers->is_searching || peers->count == MOST_WANTED)
        return peer;
    struct end *end = &peers->ends[peers->count++];
    *end = (struct end){.fd = fd, .peer.status = PS_PEER_HIDDEN};
    memcpy(end->link, link.bytes, link.length);
    peer->status = PS_PEER_WANTED;
    return peer;
}

bool ps_peer_is_working(struct ps_peer *peer)
{
    const uint64_t before_us = peer->cpu_us, since_us = peer->read_us;
    peer->cpu_us = ps_cpu_us_of_process(peer->pid);
    peer->read_us = ps_clock_us();
    return peer->cpu_us > before_us + (peer->read_us - since_us) / 5;
}

const struct ps_peer *ps_peers_working(struct ps_peers *peers)
{
    const struct ps_peer *found = NULL;
    size_t count = 0;
    for (size_t i = 0; i < PS_MIN(peers->recent_count, MOST_RECENT); i++)
        if (ps_peer_is_working(&peers->recent[i]) && count++ == 0)
            found = &peers->recent[i];
    return count == 1 ? found : NULL;
}

static void take_result(struct ps_peers *peers, const struct end *end)
{
    *(struct ps_peer *)ps_map_at(peers->known, ps_text_of(end->link)) = end->peer;
    bool is_new = end->peer.status == PS_PEER_FOUND;
    for (size_t i = 0; i < MOST_RECENT; i++)
        is_new &= peers->recent[i].pid != end->peer.pid;
    if (is_new)
        peers->recent[peers->recent_count++ % MOST_RECENT] = end->peer;
}

void ps_peers_tick(struct ps_peers *peers)
{
    if (peers->is_searching && !peers->job.is_busy) {
        for (const struct end *end = peers->ends; end < peers->ends + peers->count; end++)
            take_result(peers, end);
        peers->is_searching = false;
        peers->count = 0;
    } else if (peers->count > 0 && !peers->is_searching && ps_job_is_ready(&peers->job)) {
        peers->is_searching = true;
        ps_job_start(&peers->job);
    }
}
