// Ticks that are over, but still lack the sample of a thread that has had no processor to stop on.
#ifndef PROFSTREAM_RECORD_BACKLOG_H
#define PROFSTREAM_RECORD_BACKLOG_H

#include "profstream/base/buffer.h"

struct ps_open_tick {
    uint64_t tick, time_us, frame;
    struct ps_buffer notes, samples;
    uint64_t sample_count;
    struct ps_open_tick *next;
};

// Zeroed, it is empty.
struct ps_backlog {
    struct ps_open_tick *oldest, *newest;
    struct ps_open_tick *spare; // its buffers are used again
};

void ps_backlog_free(struct ps_backlog *backlog);

// Moves the tick to the end of the backlog, and leaves empty buffers in its place.
void ps_backlog_push(struct ps_backlog *backlog, struct ps_open_tick *tick);

// Forgets the oldest tick.
void ps_backlog_pop(struct ps_backlog *backlog);

#endif
