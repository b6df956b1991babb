// Reading the records of an M2SAMPLE capture into samples.
#include "profstream/capture/capture.h"

#include "header.h"
#include "profstream/base/alloc.h"
#include "profstream/base/cursor.h"
#include "profstream/base/map.h"
#include "profstream/stream/frame_counter.h"

#include <inttypes.h>

enum { RECORD_HEAD_BYTES = 28, FLAG_SCAN_LIMIT = 1, FLAG_EXITED = 2, RECENT_TIDS = 251 };

struct record {
    uint64_t clock;
    uint32_t tick, frame, tid, ip;
    uint16_t word_count, flags;
};

// Turns the capture's clock and 32-bit counters into the stream's time, tick and frame.
struct timeline {
    bool started;
    uint64_t first_clock;
    uint64_t tick;
    struct ps_frame_counter frames;
};

struct reader {
    struct ps_input *input;
    const struct ps_sink *sink;
    struct ps_capture_header header;
    struct ps_map *exited;             // by the id of each listed thread: whether its exit was noted
    uint64_t recent_tids[RECENT_TIDS]; // one more than ids found there, which spares most records the look-up
    struct timeline timeline;
    uint64_t sample_count;
    struct ps_sample sample; // kept, since zeroing one for each record is slow
    uint64_t words[PS_MAX_WORDS];
};

static uint64_t microseconds(uint64_t clock, uint64_t clock_hz)
{
    const uint64_t million = 1000000;
    // Windows's usual rate needs no division by a variable, which is slow.
    if (clock_hz == 10 * million)
        return clock / 10;
    if (clock <= UINT64_MAX / million)
        return clock * million / clock_hz;
    const uint64_t rest = clock % clock_hz;
    const bool exact = rest <= UINT64_MAX / million;
    return clock / clock_hz * million + (exact ? rest * million / clock_hz : rest / (clock_hz / million));
}

static void advance(struct timeline *timeline, const struct record *record)
{
    if (timeline->started && record->tick == (uint32_t)timeline->tick)
        return;
    if (!timeline->started)
        timeline->first_clock = record->clock;
    timeline->started = true;
    timeline->tick += record->tick - (uint32_t)timeline->tick;
    ps_frame_counter_read(&timeline->frames, record->frame);
}

static bool send_exit(struct reader *reader, uint32_t tid, struct ps_error *error)
{
    bool *noted = ps_map_get(reader->exited, PS_KEY(tid));
    if (*noted)
        return true;
    *noted = true;
    struct ps_note_draft note = ps_note_start(PS_NOTE_EXIT);
    ps_note_add_number(&note, "tid", tid);
    ps_note_add_number(&note, "tick", reader->timeline.tick);
    return ps_sink_send(reader->sink, &note, error);
}

static bool send_sample(struct reader *reader, const struct record *record, struct ps_cursor words,
                        struct ps_error *error)
{
    const struct timeline *timeline = &reader->timeline;
    // Clocks read on different processors can disagree by a little.
    const uint64_t elapsed = record->clock - PS_MIN(record->clock, timeline->first_clock);
    struct ps_sample *sample = &reader->sample;
    sample->tick = timeline->tick;
    sample->time_us = microseconds(elapsed, reader->header.clock_hz);
    sample->frame = timeline->frames.frame;
    sample->flags = (record->tid == reader->header.main_tid ? PS_FLAG_MAIN : 0) |
                    (record->flags & FLAG_SCAN_LIMIT ? PS_FLAG_SCAN_LIMIT : 0);
    sample->ip = record->ip;
    sample->tid = record->tid;
    sample->word_count = record->word_count;
    sample->words = reader->words;
    sample->source_name = reader->input->name;
    sample->source_position = reader->input->offset;
    ps_cursor_u32s(&words, reader->words, sample->word_count);
    ps_modules_locate(reader->header.modules, sample);
    if (!ps_sink_sample(reader->sink, sample, error))
        return false;
    reader->sample_count++;
    return true;
}

static bool buffer_record(struct ps_input *input, size_t size, struct ps_error *error)
{
    if (ps_input_bytes(input).length < size && !ps_input_fill(input, size, error))
        return false;
    if (ps_input_bytes(input).length >= size)
        return true;
    return ps_fail(error, "the capture ends inside this record, as when the program crashes; "
                          "every record before it was read");
}

static struct record parse_record(struct ps_cursor cursor)
{
    struct record record;
    record.clock = ps_cursor_u64(&cursor);
    record.tick = ps_cursor_u32(&cursor);
    record.frame = ps_cursor_u32(&cursor);
    record.tid = ps_cursor_u32(&cursor);
    record.ip = ps_cursor_u32(&cursor);
    record.word_count = ps_cursor_u16(&cursor);
    record.flags = ps_cursor_u16(&cursor);
    return record;
}

static bool is_listed(struct reader *reader, uint32_t tid)
{
    uint64_t *recent = &reader->recent_tids[tid % RECENT_TIDS];
    if (*recent != (uint64_t)tid + 1 && ps_map_get(reader->exited, PS_KEY(tid)))
        *recent = (uint64_t)tid + 1;
    return *recent == (uint64_t)tid + 1;
}

static bool read_record(struct reader *reader, struct ps_error *error)
{
    struct ps_input *input = reader->input;
    if (!buffer_record(input, RECORD_HEAD_BYTES, error))
        return false;
    const struct record record = parse_record(ps_cursor_of(ps_input_bytes(input).bytes, RECORD_HEAD_BYTES));
    if (!is_listed(reader, record.tid))
        return ps_fail(error,
                       "this record is of thread %" PRIu32 ", which the header does not list; "
                       "the file is damaged from here on",
                       record.tid);
    const size_t word_bytes = (size_t)record.word_count * 4;
    if (!buffer_record(input, RECORD_HEAD_BYTES + word_bytes, error))
        return false;
    advance(&reader->timeline, &record);
    const struct ps_cursor words = ps_cursor_of(ps_input_bytes(input).bytes + RECORD_HEAD_BYTES, word_bytes);
    if (record.flags & FLAG_EXITED ? !send_exit(reader, record.tid, error)
                                   : !send_sample(reader, &record, words, error))
        return false;
    ps_input_consume(input, RECORD_HEAD_BYTES + word_bytes);
    return true;
}

static bool start_capture(struct reader *reader, struct ps_error *error)
{
    if (!ps_capture_header_read(reader->input, &reader->header, error))
        return false;
    reader->timeline = (struct timeline){0};
    ps_map_clear(reader->exited);
    memset(reader->recent_tids, 0, sizeof reader->recent_tids);
    for (uint32_t i = 0; i < reader->header.thread_count; i++)
        ps_map_add(reader->exited, PS_KEY(reader->header.threads[i].tid), NULL);
    return ps_capture_header_send(&reader->header, reader->sink, error) ||
           ps_error_place(error, "%s", reader->input->name);
}

static bool read_records(struct reader *reader, struct ps_error *error)
{
    struct ps_input *input = reader->input;
    const size_t magic_bytes = strlen(PS_CAPTURE_MAGIC);
    while (ps_input_bytes(input).length >= magic_bytes || ps_input_fill(input, magic_bytes, error)) {
        const struct ps_text next = ps_input_bytes(input);
        if (next.length == 0)
            return true;
        // No clock reaches the magic's value, so it can only start another capture.
        const bool is_header = memcmp(next.bytes, PS_CAPTURE_MAGIC, magic_bytes) == 0;
        const bool ok = is_header ? start_capture(reader, error) : read_record(reader, error);
        if (!ok)
            return ps_capture_place(input, input->offset, error);
    }
    return false;
}

bool ps_capture_read(struct ps_input *input, const struct ps_sink *sink, uint64_t *sample_count,
                     struct ps_error *error)
{
    struct reader *reader = ps_alloc(1, sizeof *reader);
    reader->input = input;
    reader->sink = sink;
    reader->header.modules = ps_modules_create();
    reader->exited = ps_map_create(sizeof(bool));
    const bool ok = start_capture(reader, error) && read_records(reader, error);
    *sample_count += reader->sample_count;
    ps_map_destroy(reader->exited);
    ps_modules_destroy(reader->header.modules);
    free(reader);
    return ok;
}
