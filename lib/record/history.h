// The flight recorder behind --last: the latest ticks, held in memory until they are saved.
#ifndef PROFSTREAM_RECORD_HISTORY_H
#define PROFSTREAM_RECORD_HISTORY_H

#include "queue.h"

#include "profstream/record/record.h"

struct ps_history;

// One tick's lines. Notes that stand among the samples belong to this tick alone, except that the last
// `#frame` also gives the start of the next tick's frame.
struct ps_tick_lines {
    uint64_t clock_us;
    struct ps_text notes, samples;
    uint64_t sample_count;
};

// It holds the ticks of the last `span_us`, or as many of them as fit in `limit_bytes`.
struct ps_history *ps_history_create(uint64_t span_us, size_t limit_bytes);
void ps_history_destroy(struct ps_history *history);

// Copies the tick, and forgets those that are now too old.
void ps_history_add(struct ps_history *history, const struct ps_tick_lines *lines);

// Moves the ticks to `queue`, counts their samples in `summary`, and returns the time that they cover. If
// ticks were forgotten since the last save, these open a new capture, which has all the notes that they need.
uint64_t ps_history_save(struct ps_history *history, struct ps_queue *queue,
                         struct ps_record_summary *summary);

#endif
