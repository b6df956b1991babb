// The buffer of ticks between the sampler and the stream's reader.
#include "ticks.h"

#include "standing.h"
#include "system.h"

#include "profstream/base/alloc.h"

#include <stdatomic.h>

// Waking the writer costs more than a tick's lines do, so they gather for so long, or until they fill this
// share of the buffer.
enum { GATHER_US = 100000, GATHER_SHARE = 8 };
enum { WRITE_BYTES = 256 << 10 };

struct list {
    struct ps_tick_lines *first, *last;
};

struct ps_ticks {
    const struct ps_record_options *options;
    struct ps_record_summary *summary;

    struct list pending; // the sealed ticks, and then the open ones
    struct ps_tick_lines *first_open;
    size_t sealed_bytes;
    uint64_t sealed_us, released_us; // the times of the latest such ticks

    // For --last.
    struct ps_standing_notes standing;
    bool has_gap; // ticks were forgotten since the last release
    bool is_cut;  // the latest of them went for lack of room, and not for its age

    struct ps_stream_file *file;
    struct ps_worker *writer;
    atomic_bool has_failed;
    struct ps_error failure;

    // Under the writer's lock.
    struct list released;
    size_t unwritten_bytes;
    bool is_closing;
};

static void push(struct list *list, struct ps_tick_lines *tick)
{
    tick->next = NULL;
    if (list->first)
        list->last->next = tick;
    else
        list->first = tick;
    list->last = tick;
}

static struct ps_tick_lines *pop(struct list *list)
{
    struct ps_tick_lines *tick = list->first;
    list->first = tick->next;
    return tick;
}

static size_t size_of(const struct ps_tick_lines *tick)
{
    return sizeof *tick + tick->notes.capacity + tick->samples.capacity;
}

static void free_tick(struct ps_tick_lines *tick)
{
    ps_buffer_free(&tick->notes);
    ps_buffer_free(&tick->samples);
    free(tick);
}

static void write_released(void *context)
{
    struct ps_ticks *ticks = context;
    struct ps_buffer lines = {0};
    ps_worker_lock(ticks->writer);
    while (!ticks->has_failed && (ticks->released.first || !ticks->is_closing)) {
        if (!ticks->released.first) {
            ps_worker_wait(ticks->writer);
            continue;
        }
        size_t bytes = 0;
        for (lines.length = 0; ticks->released.first && lines.length < WRITE_BYTES;) {
            struct ps_tick_lines *tick = pop(&ticks->released);
            ps_buffer_add(&lines, ps_buffer_text(&tick->notes));
            ps_buffer_add(&lines, ps_buffer_text(&tick->samples));
            bytes += size_of(tick);
            free_tick(tick);
        }
        ps_worker_unlock(ticks->writer);
        ticks->has_failed = !ps_stream_file_write(ticks->file, ps_buffer_text(&lines), &ticks->failure);
        ps_worker_lock(ticks->writer);
        ticks->unwritten_bytes -= bytes;
    }
    ps_worker_unlock(ticks->writer);
    ps_buffer_free(&lines);
}

struct ps_ticks *ps_ticks_open(const struct ps_record_options *options, struct ps_record_summary *summary,
                               struct ps_error *error)
{
    struct ps_ticks *ticks = ps_alloc(1, sizeof *ticks);
    ticks->options = options;
    ticks->summary = summary;
    ticks->file = ps_stream_file_open(options->output_path, error);
    if (ticks->file && ps_worker_start(&ticks->writer, write_released, ticks, error))
        return ticks;
    if (ticks->file)
        ps_stream_file_close(ticks->file, &ticks->failure);
    free(ticks);
    return NULL;
}

// The copy has no room to spare, since the limit is on memory.
static struct ps_buffer move_lines(struct ps_buffer *lines)
{
    struct ps_buffer copy = {.length = lines->length, .capacity = lines->length};
    if (lines->length > 0)
        copy.bytes = memcpy(ps_resize(NULL, lines->length, 1), lines->bytes, lines->length);
    lines->length = 0;
    return copy;
}

void ps_ticks_add(struct ps_ticks *ticks, struct ps_tick_lines *tick)
{
    struct ps_tick_lines *copy = ps_alloc(1, sizeof *copy);
    *copy = *tick;
    copy->notes = move_lines(&tick->notes);
    copy->samples = move_lines(&tick->samples);
    tick->sample_count = 0;
    push(&ticks->pending, copy);
    if (!ticks->first_open)
        ticks->first_open = copy;
}

struct ps_tick_lines *ps_ticks_first_open(const struct ps_ticks *ticks)
{
    return ticks->first_open;
}

static void forget_before(struct ps_ticks *ticks, const struct ps_tick_lines *newest)
{
    while (ticks->pending.first != newest) {
        // A process that is dying gives empty ticks, which must not push its last samples out.
        const bool is_too_old = newest->sample_count > 0 &&
                                newest->clock_us - ticks->pending.first->clock_us > ticks->options->last_us;
        if (!is_too_old && ticks->sealed_bytes <= ticks->options->buffer_bytes)
            return;
        struct ps_tick_lines *tick = pop(&ticks->pending);
        ticks->sealed_bytes -= size_of(tick);
        ps_standing_notes_add(&ticks->standing, ps_buffer_text(&tick->notes));
        ps_standing_notes_add_last_frame(&ticks->standing, ps_buffer_text(&tick->samples));
        free_tick(tick);
        ticks->has_gap = true;
        ticks->is_cut = !is_too_old;
    }
}

void ps_ticks_seal(struct ps_ticks *ticks)
{
    const struct ps_tick_lines *tick = ticks->first_open;
    ticks->first_open = tick->next;
    ticks->sealed_bytes += size_of(tick);
    ticks->sealed_us = tick->clock_us;
    if (ticks->options->last_us)
        forget_before(ticks, tick);
    else if (tick->clock_us - ticks->released_us >= GATHER_US ||
             ticks->sealed_bytes >= ticks->options->buffer_bytes / GATHER_SHARE)
        ps_ticks_release(ticks);
}

// A later save may need this tick's notes. After a gap, this tick needs those of all that came before it.
static void carry_notes(struct ps_ticks *ticks, struct ps_tick_lines *tick)
{
    // Its own notes are merged with them, since before the first sample no module replaces another.
    ps_standing_notes_add(&ticks->standing, ps_buffer_text(&tick->notes));
    if (ticks->has_gap) {
        tick->notes.length = 0;
        ps_standing_notes_format(&ticks->standing, &tick->notes);
        ticks->has_gap = ticks->is_cut = false;
    }
    ps_standing_notes_add_last_frame(&ticks->standing, ps_buffer_text(&tick->samples));
}

static void hand_to_writer(struct ps_ticks *ticks, struct ps_tick_lines *tick)
{
    // A save may fill the buffer's size at once, and the next may come while it is still being written.
    const size_t limit = ticks->options->buffer_bytes * (ticks->options->last_us ? 2 : 1);
    if (ticks->unwritten_bytes == 0 || ticks->unwritten_bytes + size_of(tick) <= limit) {
        ticks->summary->kept += tick->sample_count;
    } else {
        ticks->summary->dropped += tick->sample_count;
        ps_buffer_free(&tick->samples);
    }
    if (tick->notes.length + tick->samples.length == 0) {
        free_tick(tick);
        return;
    }
    ticks->unwritten_bytes += size_of(tick);
    push(&ticks->released, tick);
}

uint64_t ps_ticks_release(struct ps_ticks *ticks)
{
    if (ticks->pending.first == ticks->first_open)
        return 0;
    const uint64_t covered_us = ticks->sealed_us - ticks->pending.first->clock_us;
    if (ticks->is_cut)
        ticks->summary->cut_to_us = PS_MAX(covered_us, 1);
    ps_worker_lock(ticks->writer);
    while (ticks->pending.first != ticks->first_open) {
        struct ps_tick_lines *tick = pop(&ticks->pending);
        if (ticks->options->last_us)
            carry_notes(ticks, tick);
        hand_to_writer(ticks, tick);
    }
    ps_worker_unlock(ticks->writer);
    ps_worker_wake(ticks->writer);
    ticks->sealed_bytes = 0;
    ticks->released_us = ticks->sealed_us;
    return covered_us;
}

bool ps_ticks_have_failed(const struct ps_ticks *ticks)
{
    return ticks->has_failed;
}

bool ps_ticks_close(struct ps_ticks *ticks, struct ps_error *error)
{
    ps_worker_lock(ticks->writer);
    ticks->is_closing = true;
    ps_worker_unlock(ticks->writer);
    ps_worker_wake(ticks->writer);
    ps_worker_join(ticks->writer);
    bool ok = ps_stream_file_close(ticks->file, error);
    if (ticks->has_failed)
        ok = ps_fail_placed(error, "%s", ticks->failure.message);
    while (ticks->released.first)
        free_tick(pop(&ticks->released));
    while (ticks->pending.first)
        free_tick(pop(&ticks->pending));
    ps_standing_notes_free(&ticks->standing);
    free(ticks);
    return ok;
}
