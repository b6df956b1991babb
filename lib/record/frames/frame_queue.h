// Frames on their way from a source to the recording.
#ifndef PROFSTREAM_RECORD_FRAMES_FRAME_QUEUE_H
#define PROFSTREAM_RECORD_FRAMES_FRAME_QUEUE_H

#include "profstream/base/alloc.h"

#include <stdbool.h>
#include <sys/types.h>

struct ps_seen_frame {
    uint64_t us;     // by ps_clock_us
    uint64_t count;  // more than 1 if those just before it were counted but not timed
    bool was_hidden; // as in ps_frame_start
    pid_t tid;       // that called the present function; 0 for a frame from the display
    char *label;     // of that function if it is another than before, or NULL; the queue owns it
};

// Zeroed, it is empty.
struct ps_frame_queue {
    struct ps_seen_frame *items;
    size_t count, capacity;
};

static inline void ps_frame_queue_add(struct ps_frame_queue *queue, struct ps_seen_frame frame)
{
    queue->items = ps_grow(queue->items, &queue->capacity, queue->count + 1, sizeof frame);
    queue->items[queue->count++] = frame;
}

static inline void ps_frame_queue_free(struct ps_frame_queue *queue)
{
    for (size_t i = 0; i < queue->count; i++)
        free(queue->items[i].label);
    free(queue->items);
    *queue = (struct ps_frame_queue){0};
}

#endif
