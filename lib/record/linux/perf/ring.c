// Opening perf events and reading their ring buffers.
#define _GNU_SOURCE
#include "ring.h"

#include "profstream/base/alloc.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int ps_perf_open(struct perf_event_attr *attributes, pid_t tid)
{
    return (int)syscall(SYS_perf_event_open, attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

int ps_perf_open_unheeded(struct perf_event_attr *attributes, pid_t tid, int processor)
{
    // Each wake-up would cost the thread an interrupt.
    attributes->watermark = 1;
    attributes->wakeup_watermark = UINT32_MAX;
    attributes->exclude_hv = attributes->use_clockid = 1;
    attributes->clockid = CLOCK_MONOTONIC;
    return (int)syscall(SYS_perf_event_open, attributes, tid, processor, -1, PERF_FLAG_FD_CLOEXEC);
}

bool ps_ring_map(struct ps_ring *ring, int event, size_t pages)
{
    void *memory = mmap(NULL, (pages + 1) * PS_RING_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
    if (memory != MAP_FAILED)
        *ring = (struct ps_ring){memory, pages * PS_RING_PAGE_BYTES};
    return memory != MAP_FAILED;
}

void ps_ring_unmap(struct ps_ring *ring)
{
    if (ring->control)
        munmap(ring->control, PS_RING_PAGE_BYTES + ring->data_bytes);
    *ring = (struct ps_ring){0};
}

uint64_t ps_ring_tail(const struct ps_ring *ring)
{
    return ring->control->data_tail;
}

uint64_t ps_ring_head(const struct ps_ring *ring)
{
    return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

void ps_ring_release(const struct ps_ring *ring, uint64_t position)
{
    __atomic_store_n(&ring->control->data_tail, position, __ATOMIC_RELEASE);
}

void ps_ring_copy(const struct ps_ring *ring, uint64_t position, void *bytes, size_t size)
{
    const char *data = (const char *)ring->control + PS_RING_PAGE_BYTES;
    const size_t start = position % ring->data_bytes, before_end = PS_MIN(size, ring->data_bytes - start);
    memcpy(bytes, data + start, before_end);
    memcpy((char *)bytes + before_end, data, size - before_end);
}

uint64_t ps_ring_word(const struct ps_ring *ring, uint64_t position)
{
    uint64_t word;
    ps_ring_copy(ring, position, &word, sizeof word);
    return word;
}
