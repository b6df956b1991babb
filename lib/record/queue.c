// The bounded buffer between the sampler and the stream's reader.
#include "queue.h"

#include "system.h"

#include "profstream/base/alloc.h"
#include "profstream/base/buffer.h"

// Waking the writer costs more than a tick's lines do, so they gather for a moment.
enum { GATHER_US = 20000, GATHER_SHARE = 8 };

struct ps_queue {
    struct ps_outlet *outlet;
    struct ps_worker *writer;
    size_t limit_bytes;
    uint64_t woken_us;
    struct ps_error failure;

    // Under the writer's lock.
    struct ps_buffer waiting;
    size_t writing_bytes;
    bool is_closing, has_failed;
};

static void write_all(void *context)
{
    struct ps_queue *queue = context;
    struct ps_buffer batch = {0};
    ps_worker_lock(queue->writer);
    while (!queue->has_failed && (queue->waiting.length > 0 || !queue->is_closing)) {
        if (queue->waiting.length == 0) {
            ps_worker_wait(queue->writer);
            continue;
        }
        const struct ps_buffer spare = {batch.bytes, 0, batch.capacity};
        batch = queue->waiting;
        queue->waiting = spare;
        queue->writing_bytes = batch.length;
        ps_worker_unlock(queue->writer);
        const bool ok = ps_outlet_write(queue->outlet, ps_buffer_text(&batch), &queue->failure);
        ps_worker_lock(queue->writer);
        queue->writing_bytes = 0;
        queue->has_failed = !ok;
    }
    ps_worker_unlock(queue->writer);
    ps_buffer_free(&batch);
}

struct ps_queue *ps_queue_open(const char *path, size_t limit_bytes, struct ps_error *error)
{
    struct ps_queue *queue = ps_alloc(1, sizeof *queue);
    queue->limit_bytes = limit_bytes;
    queue->outlet = ps_outlet_open(path, error);
    if (queue->outlet && ps_worker_start(&queue->writer, write_all, queue, error))
        return queue;
    if (queue->outlet)
        ps_outlet_close(queue->outlet, &queue->failure);
    free(queue);
    return NULL;
}

bool ps_queue_put(struct ps_queue *queue, struct ps_text notes, struct ps_text samples)
{
    const uint64_t now_us = ps_clock_us();
    ps_worker_lock(queue->writer);
    const size_t used = queue->waiting.length + queue->writing_bytes;
    const bool fits = used == 0 || used + notes.length + samples.length <= queue->limit_bytes;
    ps_buffer_add(&queue->waiting, notes);
    if (fits)
        ps_buffer_add(&queue->waiting, samples);
    const bool is_due = !fits || now_us - queue->woken_us >= GATHER_US ||
                        queue->waiting.length >= queue->limit_bytes / GATHER_SHARE;
    ps_worker_unlock(queue->writer);
    if (is_due) {
        queue->woken_us = now_us;
        ps_worker_wake(queue->writer);
    }
    return fits;
}

void ps_queue_flush(struct ps_queue *queue)
{
    ps_worker_wake(queue->writer);
}

bool ps_queue_has_failed(struct ps_queue *queue)
{
    ps_worker_lock(queue->writer);
    const bool has_failed = queue->has_failed;
    ps_worker_unlock(queue->writer);
    return has_failed;
}

bool ps_queue_close(struct ps_queue *queue, struct ps_error *error)
{
    ps_worker_lock(queue->writer);
    queue->is_closing = true;
    ps_worker_unlock(queue->writer);
    ps_worker_wake(queue->writer);
    ps_worker_join(queue->writer);
    bool ok = ps_outlet_close(queue->outlet, error);
    if (queue->has_failed)
        ok = ps_fail_placed(error, "%s", queue->failure.message);
    ps_buffer_free(&queue->waiting);
    free(queue);
    return ok;
}
