// The bounded buffer between the sampler and the stream's reader. A thread of its own does the writing.
#ifndef PROFSTREAM_RECORD_QUEUE_H
#define PROFSTREAM_RECORD_QUEUE_H

#include "profstream/base/error.h"
#include "profstream/base/text.h"

struct ps_queue;

// Opens `path`, or for NULL standard output.
struct ps_queue *ps_queue_open(const char *path, size_t limit_bytes, struct ps_error *error);

// Takes `notes` always, and then all of `samples` or none, and says which. It never waits for the reader.
// An empty queue takes samples of any size.
bool ps_queue_put(struct ps_queue *queue, struct ps_text notes, struct ps_text samples);

// Has what was put written now, without waiting for more.
void ps_queue_flush(struct ps_queue *queue);

// Says whether a write has failed. ps_queue_close then gives the cause.
bool ps_queue_has_failed(struct ps_queue *queue);

// Waits until all is written, and frees the queue.
bool ps_queue_close(struct ps_queue *queue, struct ps_error *error);

#endif
