// A perf event with a very short period, which is on only from a request until its first sample is read.
#define _GNU_SOURCE
#include "snapshot.h"

#include "profstream/base/alloc.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

// Each period costs the thread an interrupt, which takes several microseconds in a virtual machine.
enum { PERIOD_US = 40 };

// It has room for one sample, so the kernel copies no more stacks while we are on our way.
enum { RING_BYTES = 64 << 10 };

struct ps_snapshot {
    int fd;
    struct ps_ring ring;
    struct ps_perf_sample sample;
};

struct ps_snapshot *ps_snapshot_open(pid_t tid)
{
    struct perf_event_attr attributes = ps_perf_sample_event(PERIOD_US, PS_SNAPSHOT_STACK_BYTES);
    attributes.exclude_kernel = 0;
    attributes.wakeup_events = 1;
    const int fd = ps_perf_open(&attributes, tid);
    if (fd < 0)
        return NULL;
    struct ps_ring ring;
    if (fcntl(fd, F_SETOWN, getpid()) != 0 || fcntl(fd, F_SETFL, O_ASYNC) != 0 ||
        !ps_ring_map(&ring, fd, RING_BYTES / PS_RING_PAGE_BYTES)) {
        close(fd);
        return NULL;
    }
    struct ps_snapshot *snapshot = ps_alloc(1, sizeof *snapshot);
    *snapshot = (struct ps_snapshot){.fd = fd, .ring = ring};
    return snapshot;
}

void ps_snapshot_close(struct ps_snapshot *snapshot)
{
    if (!snapshot)
        return;
    ps_ring_unmap(&snapshot->ring);
    close(snapshot->fd);
    ps_buffer_free(&snapshot->sample.stack);
    free(snapshot);
}

void ps_snapshot_request(struct ps_snapshot *snapshot)
{
    ioctl(snapshot->fd, PERF_EVENT_IOC_ENABLE, 0);
}

void ps_snapshot_cancel(struct ps_snapshot *snapshot)
{
    ioctl(snapshot->fd, PERF_EVENT_IOC_DISABLE, 0);
    ps_ring_release(&snapshot->ring, ps_ring_head(&snapshot->ring));
}

const struct ps_perf_sample *ps_snapshot_read(struct ps_snapshot *snapshot)
{
    const struct ps_ring *ring = &snapshot->ring;
    const uint64_t head = ps_ring_head(ring);
    struct perf_event_header header;
    for (uint64_t at = ps_ring_tail(ring); at < head; at += PS_MAX(header.size, sizeof header)) {
        ps_ring_copy(ring, at, &header, sizeof header);
        if (header.type == PERF_RECORD_SAMPLE &&
            ps_perf_sample_read(&snapshot->sample, ring, at, PS_SNAPSHOT_STACK_BYTES)) {
            ps_snapshot_cancel(snapshot);
            return &snapshot->sample;
        }
    }
    ps_ring_release(ring, head);
    return NULL;
}
