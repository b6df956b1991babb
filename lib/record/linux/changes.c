// A perf event that counts nothing, and is opened for its records of threads and mappings.
#include "changes.h"

#include "profstream/base/alloc.h"

#include <sys/ioctl.h>
#include <unistd.h>

bool ps_changes_open(struct ps_changes *changes, pid_t tid, bool wakes)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attributes,
        .config = PERF_COUNT_SW_DUMMY,
        .task = 1,
        .mmap = 1,
        .watermark = 1,
        .wakeup_watermark = wakes ? 1 : PS_RING_PAGE_BYTES,
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
    changes->fd = ps_perf_open(&attributes, tid);
    if (changes->fd >= 0 && !ps_ring_map(&changes->ring, changes->fd, 1))
        close(changes->fd);
    return ps_changes_are_open(changes);
}

void ps_changes_close(struct ps_changes *changes)
{
    if (!ps_changes_are_open(changes))
        return;
    ps_ring_unmap(&changes->ring);
    close(changes->fd);
}

void ps_changes_mute(const struct ps_changes *changes, bool is_muted)
{
    if (ps_changes_are_open(changes))
        ioctl(changes->fd, PERF_EVENT_IOC_PAUSE_OUTPUT, (unsigned long)is_muted);
}

enum ps_change ps_changes_read(struct ps_changes *changes)
{
    if (!ps_changes_are_open(changes))
        return PS_CHANGE_NONE;
    const struct ps_ring *ring = &changes->ring;
    const uint64_t tail = ps_ring_tail(ring), head = ps_ring_head(ring);
    if (head == tail)
        return PS_CHANGE_NONE;
    // A record that found no room is owned up to only with the next, which may never come.
    bool has_code = head - tail > ring->data_bytes / 2;
    struct perf_event_header header;
    for (uint64_t at = tail; at < head && !has_code; at += PS_MAX(header.size, sizeof header)) {
        ps_ring_copy(ring, at, &header, sizeof header);
        has_code = header.type != PERF_RECORD_FORK && header.type != PERF_RECORD_EXIT;
    }
    ps_ring_release(ring, head);
    return has_code ? PS_CHANGE_CODE : PS_CHANGE_THREADS;
}
