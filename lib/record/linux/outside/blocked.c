// Reading the arguments of the call that a thread is blocked in.
#include "blocked.h"

#include "profstream/base/alloc.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/select.h>

enum { MOST_POLLED = 16 };

enum subject { FD, PATH, PATH_AT, POLLED, SELECTED, EPOLLED, SOCKETCALL, NOTHING };

// The numbers are for 64-bit and for 32-bit code, and each list ends with -1.
static const struct io_call {
    const char *name;
    enum subject subject;
    int16_t wide[12], narrow[12];
} calls[] = {
    {"read",
     FD,
     {0, 17, 19, 295, 327, 45, 47, 299, 217, -1},
     {3, 180, 145, 333, 378, 371, 372, 337, 417, 220, -1}},
    {"write",
     FD,
     {1, 18, 20, 296, 328, 44, 46, 307, 40, 77, 285, -1},
     {4, 181, 146, 334, 379, 369, 370, 345, 187, 239, 324, -1}},
    {"sync", FD, {74, 75, 277, 306, -1}, {118, 148, 314, 344, -1}},
    {"sync", NOTHING, {26, 162, -1}, {144, 36, -1}},
    {"lock", FD, {72, 73, -1}, {55, 221, 143, -1}},
    {"ioctl", FD, {16, -1}, {54, -1}},
    {"open", PATH, {2, 85, 4, 6, 21, -1}, {5, 8, 195, 196, 33, -1}},
    {"open", PATH_AT, {257, 437, 262, 332, 269, 439, -1}, {295, 437, 300, 383, 307, 439, -1}},
    {"change", PATH, {82, 83, 87, -1}, {38, 39, 10, -1}},
    {"change", PATH_AT, {264, 316, 258, 263, -1}, {302, 353, 296, 301, -1}},
    {"poll", POLLED, {7, 271, -1}, {168, 309, 414, -1}},
    {"poll", SELECTED, {23, 270, -1}, {142, 308, 413, -1}},
    {"poll", EPOLLED, {232, 281, 441, -1}, {256, 319, 441, -1}},
    {"poll", SOCKETCALL, {-1}, {102, -1}},
};

struct wait {
    const struct ps_system_call *call;
    pid_t tid;
    int memory;
    struct ps_buffer *scratch;
    uint32_t fds[MOST_POLLED];
    size_t count; // may pass the room
};

static const struct io_call *find_call(int32_t number, uint32_t bits)
{
    for (size_t i = 0; i < PS_COUNT(calls); i++)
        for (const int16_t *known = bits == 64 ? calls[i].wide : calls[i].narrow; *known >= 0; known++)
            if (*known == number)
                return &calls[i];
    return NULL;
}

static void add_fd(struct wait *wait, uint64_t fd)
{
    if ((int32_t)fd >= 0 && wait->count++ < MOST_POLLED)
        wait->fds[wait->count - 1] = (uint32_t)fd;
}

static void list_polled(struct wait *wait)
{
    struct pollfd polled[MOST_POLLED + 1];
    const size_t size = PS_MIN((uint32_t)wait->call->arguments[1], PS_COUNT(polled)) * sizeof *polled;
    const size_t count =
        ps_memory_read(wait->memory, wait->call->arguments[0], polled, size) / sizeof *polled;
    for (size_t i = 0; i < count; i++)
        add_fd(wait, (uint32_t)polled[i].fd);
}

static void list_selected(struct wait *wait)
{
    const uint32_t end = PS_MIN((uint32_t)wait->call->arguments[0], FD_SETSIZE);
    uint8_t sets[2][FD_SETSIZE / 8] = {0};
    for (size_t i = 0; i < PS_COUNT(sets); i++)
        if (wait->call->arguments[1 + i])
            ps_memory_read(wait->memory, wait->call->arguments[1 + i], sets[i], (end + 7) / 8);
    for (uint32_t fd = 0; fd < end; fd++)
        if ((sets[0][fd / 8] | sets[1][fd / 8]) >> fd % 8 & 1)
            add_fd(wait, fd);
}

static void list_epolled(struct wait *wait)
{
    char name[32];
    snprintf(name, sizeof name, "fdinfo/%d", (int)wait->call->arguments[0]);
    const int file = ps_proc_open(wait->tid, name);
    struct ps_text lines = ps_proc_reread(file, wait->scratch);
    ps_proc_close(file);
    uint64_t fd;
    for (struct ps_text line; ps_text_split(&lines, '\n', &line);)
        if (ps_text_skip(&line, "tfd:") && ps_text_decimal(ps_text_word(&line), &fd))
            add_fd(wait, fd);
}

// A relative path stays so, since the file system must not be asked.
static bool add_path(const struct wait *wait, uint64_t address, struct ps_note_draft *note)
{
    char path[PATH_MAX];
    const size_t length = ps_memory_read(wait->memory, address, path, sizeof path);
    const char *end = memchr(path, '\0', length);
    if (end)
        ps_note_add_text(note, "file", ps_text_between(path, end));
    return end && end > path;
}

// Events, timers and Wine's own locks are no more than ways to wait for another thread.
static bool leads_outside(struct ps_text link, const struct ps_peer *peer)
{
    return peer ? peer->status != PS_PEER_OWN : ps_text_starts(link, "/") && !ps_text_is(link, "/dev/ntsync");
}

// Says where a descriptor leads, if that is known to be out of the process.
static bool add_descriptor(const struct wait *wait, uint32_t fd, struct ps_peers *peers,
                           struct ps_note_draft *note)
{
    const struct ps_text link = ps_descriptor_link(wait->tid, fd, wait->scratch);
    const struct ps_peer *peer = ps_peers_get(peers, fd, link);
    if (!leads_outside(link, peer) || (peer && peer->status < PS_PEER_OWN))
        return false;
    ps_note_add_text(note, "file", !peer ? link : ps_text_of(link.bytes[0] == 'p' ? "pipe:" : "socket:"));
    if (peer) {
        ps_percent_encode(&note->line, ps_text_of(peer->address));
        ps_note_add_text(note, "peer", ps_text_of(peer->name.text));
    }
    return true;
}

// Of several descriptors, any may end the wait. We pick the only one that leads out of the process, or else
// the only one whose peer is at work.
static bool add_likeliest(const struct wait *wait, struct ps_peers *peers, struct ps_note_draft *note)
{
    size_t outward = 0, working = 0;
    uint32_t chosen = 0;
    for (size_t i = 0; i < wait->count; i++) {
        const struct ps_text link = ps_descriptor_link(wait->tid, wait->fds[i], wait->scratch);
        struct ps_peer *peer = ps_peers_get(peers, wait->fds[i], link);
        if (!leads_outside(link, peer))
            continue;
        const bool is_busy = peer && peer->status == PS_PEER_FOUND && ps_peer_is_working(peer);
        outward++;
        if (is_busy || working == 0)
            chosen = wait->fds[i];
        working += is_busy;
    }
    ps_note_add_number(note, "inferred", 1);
    return (outward == 1 || working == 1) && add_descriptor(wait, chosen, peers, note);
}

bool ps_blocked_describe(const struct ps_process *process, const struct ps_live_thread *thread,
                         bool has_lasted, struct ps_peers *peers, struct ps_buffer *scratch,
                         struct ps_note_draft *note)
{
    const uint32_t bits = ps_process_unix_bits(process);
    const uint64_t *arguments = thread->call.arguments;
    const struct io_call *call = find_call(thread->call.number, bits);
    if (!call)
        return false;
    struct wait wait = {&thread->call, (pid_t)thread->tid, process->space.memory, .scratch = scratch};
    uint32_t first = UINT32_MAX;
    ps_note_add_text(note, "call", ps_text_of(call->name));
    switch (call->subject) {
    case NOTHING:
        return true;
    case PATH:
    case PATH_AT:
        break;
    case FD:
        return add_descriptor(&wait, (uint32_t)arguments[0], peers, note);
    case SOCKETCALL:
        ps_memory_read(wait.memory, arguments[1], &first, sizeof first);
        add_fd(&wait, first);
        break;
    case POLLED:
        list_polled(&wait);
        break;
    case SELECTED:
        list_selected(&wait);
        break;
    case EPOLLED:
        if (has_lasted)
            list_epolled(&wait);
        break;
    }
    const bool has_path = (call->subject == PATH || call->subject == PATH_AT) &&
                          add_path(&wait, arguments[call->subject == PATH_AT], note);
    // Once the call is over, the memory that we have read may hold anything.
    if ((!has_path && (wait.count == 0 || (wait.count > 1 && !has_lasted))) ||
        !ps_call_is_unchanged(thread->syscall, bits, &thread->call))
        return false;
    if (wait.count == 1)
        return add_descriptor(&wait, wait.fds[0], peers, note);
    return has_path || (wait.count <= MOST_POLLED && add_likeliest(&wait, peers, note));
}
