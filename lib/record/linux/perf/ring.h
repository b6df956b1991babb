// A perf event, and the ring buffer that the kernel writes its records to.
#ifndef PROFSTREAM_RECORD_LINUX_PERF_RING_H
#define PROFSTREAM_RECORD_LINUX_PERF_RING_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum { PS_RING_PAGE_BYTES = 4096 };

// Opens an event that follows one thread, or returns -1 and sets errno.
int ps_perf_open(struct perf_event_attr *attributes, pid_t tid);

// The same for an event whose ring nobody waits on, which is bound to a processor unless that is -1.
int ps_perf_open_unheeded(struct perf_event_attr *attributes, pid_t tid, int processor);

// Zeroed, it is not mapped. A position in it counts all the bytes that were ever written.
struct ps_ring {
    struct perf_event_mmap_page *control; // or NULL; the data follows on the next page
    size_t data_bytes;
};

// `pages` is a power of two. They are locked in memory, of which a user may have only a few megabytes.
bool ps_ring_map(struct ps_ring *ring, int event, size_t pages);
void ps_ring_unmap(struct ps_ring *ring);

// The unread records lie from the tail to the head. Releasing moves the tail.
uint64_t ps_ring_tail(const struct ps_ring *ring);
uint64_t ps_ring_head(const struct ps_ring *ring);
void ps_ring_release(const struct ps_ring *ring, uint64_t position);

void ps_ring_copy(const struct ps_ring *ring, uint64_t position, void *bytes, size_t size);
uint64_t ps_ring_word(const struct ps_ring *ring, uint64_t position);

#endif
