// Handing notes and samples to another thread, a batch at a time.
#include "profstream/stream/relay.h"

#include "profstream/base/alloc.h"

#include <errno.h>
#include <pthread.h>
#include <stdalign.h>

enum { BATCH_COUNT = 8, BATCH_BYTES = 96 << 10 };

// In a batch, an item is followed by its module and its text: a sample's stack, or a note's line.
struct item {
    uint64_t tick, time_us, frame, flags, ip, module_offset;
    uint32_t tid, dropped, module_length, text_length;
    bool is_note, has_module;
    enum ps_note_kind kind;
};

struct ps_relay {
    struct ps_sink next;
    pthread_t thread;
    struct ps_buffer filling;

    pthread_mutex_t lock; // over the rest
    pthread_cond_t changed;
    struct ps_buffer batches[BATCH_COUNT];
    uint64_t sent, delivered;
    bool has_ended, has_failed;
    struct ps_error failure;
};

static size_t size_of(const struct item *item)
{
    const size_t size = sizeof *item + item->module_length + item->text_length;
    return (size + alignof(struct item) - 1) / alignof(struct item) * alignof(struct item);
}

// `sample` is kept from item to item, since zeroing one is slow.
static bool deliver(const struct ps_sink *next, const struct item *item, struct ps_sample *sample,
                    struct ps_error *error)
{
    const struct ps_text module = {(const char *)(item + 1), item->module_length};
    const struct ps_text text = {module.bytes + module.length, item->text_length};
    if (item->is_note)
        return ps_sink_note(next, &(struct ps_note){item->kind, text}, error);
    sample->tick = item->tick;
    sample->time_us = item->time_us;
    sample->frame = item->frame;
    sample->flags = item->flags;
    sample->ip = item->ip;
    sample->tid = item->tid;
    sample->module = item->has_module ? module : (struct ps_text){0};
    sample->module_offset = item->module_offset;
    sample->dropped = item->dropped;
    sample->stack = text;
    return ps_sink_sample(next, sample, error);
}

static bool deliver_batch(struct ps_sink next, struct ps_text batch, struct ps_error *error)
{
    struct ps_sample sample = {0};
    for (size_t at = 0; at < batch.length;) {
        const struct item *item = (const void *)(batch.bytes + at);
        if (!deliver(&next, item, &sample, error))
            return false;
        at += size_of(item);
    }
    return true;
}

static void *run(void *context)
{
    struct ps_relay *relay = context;
    pthread_mutex_lock(&relay->lock);
    while (!relay->has_failed && (relay->delivered < relay->sent || !relay->has_ended)) {
        if (relay->delivered == relay->sent) {
            pthread_cond_wait(&relay->changed, &relay->lock);
            continue;
        }
        const struct ps_text batch = ps_buffer_text(&relay->batches[relay->delivered % BATCH_COUNT]);
        pthread_mutex_unlock(&relay->lock);
        const bool ok = deliver_batch(relay->next, batch, &relay->failure);
        pthread_mutex_lock(&relay->lock);
        relay->has_failed = !ok;
        relay->delivered++;
        pthread_cond_signal(&relay->changed);
    }
    pthread_mutex_unlock(&relay->lock);
    return NULL;
}

struct ps_relay *ps_relay_create(struct ps_sink next, struct ps_error *error)
{
    struct ps_relay *relay = ps_alloc(1, sizeof *relay);
    *relay = (struct ps_relay){next, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER,
                               .failure.warn = error->warn};
    errno = pthread_create(&relay->thread, NULL, run, relay);
    if (errno == 0)
        return relay;
    ps_fail_errno(error, "cannot start a thread");
    free(relay);
    return NULL;
}

static bool pass_on_failure(const struct ps_relay *relay, struct ps_error *error)
{
    *error = relay->failure;
    return false;
}

static bool send_batch(struct ps_relay *relay, bool is_last, struct ps_error *error)
{
    pthread_mutex_lock(&relay->lock);
    while (relay->sent - relay->delivered == BATCH_COUNT && !relay->has_failed)
        pthread_cond_wait(&relay->changed, &relay->lock);
    const bool ok = !relay->has_failed;
    if (ok) {
        struct ps_buffer *slot = &relay->batches[relay->sent++ % BATCH_COUNT];
        const struct ps_buffer spent = *slot;
        *slot = relay->filling;
        relay->filling = spent;
    }
    relay->filling.length = 0;
    relay->has_ended = is_last;
    pthread_cond_signal(&relay->changed);
    pthread_mutex_unlock(&relay->lock);
    return ok || pass_on_failure(relay, error);
}

static bool add_item(struct ps_relay *relay, struct item item, struct ps_text module, struct ps_text text,
                     struct ps_error *error)
{
    struct ps_buffer *batch = &relay->filling;
    item.module_length = (uint32_t)module.length;
    item.text_length = (uint32_t)text.length;
    const size_t end = batch->length + size_of(&item);
    memcpy(ps_buffer_reserve(batch, size_of(&item)), &item, sizeof item);
    batch->length += sizeof item;
    ps_buffer_add(batch, module);
    ps_buffer_add(batch, text);
    batch->length = end;
    return end < BATCH_BYTES || send_batch(relay, false, error);
}

static bool take_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    return add_item(context, (struct item){.is_note = true, .kind = note->kind}, (struct ps_text){0},
                    note->line, error);
}

static bool take_sample(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    const struct item item = {sample->tick,  sample->time_us, sample->frame,
                              sample->flags, sample->ip,      sample->module_offset,
                              sample->tid,   sample->dropped, .has_module = sample->module.bytes != NULL};
    return add_item(context, item, sample->module, sample->stack, error);
}

struct ps_sink ps_relay_sink(struct ps_relay *relay)
{
    return (struct ps_sink){relay, take_note, take_sample, .ignores_words = true};
}

bool ps_relay_finish(struct ps_relay *relay, struct ps_error *error)
{
    send_batch(relay, true, error);
    pthread_join(relay->thread, NULL);
    const bool ok = !relay->has_failed || pass_on_failure(relay, error);
    for (size_t i = 0; i < BATCH_COUNT; i++)
        ps_buffer_free(&relay->batches[i]);
    ps_buffer_free(&relay->filling);
    pthread_cond_destroy(&relay->changed);
    pthread_mutex_destroy(&relay->lock);
    free(relay);
    return ok;
}
