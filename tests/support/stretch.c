// stretch CAPTURE COUNT: write a long capture of exactly COUNT samples, for benchmarks.
//
// The capture's ticks come round again and again, with the clock, the tick and the frame running on. A
// quarter of the samples gain one stale word, so that stacks never seen before keep coming, as in a long
// recording.
#include "profstream/base/alloc.h"
#include "profstream/base/cursor.h"
#include "profstream/base/input.h"
#include "profstream/base/map.h"
#include "profstream/base/output.h"
#include "random.h"

#include <stdio.h>
#include <unistd.h>

enum { BYTES_BEFORE_THREADS = 64, FLAG_EXITED = 2 };

struct record {
    uint64_t clock;
    uint32_t tick, frame;
    const uint8_t *tid_and_ip, *words;
    size_t word_count;
    uint16_t flags;
};

struct capture {
    struct ps_text header;
    struct record *records;
    size_t count;
    struct ps_map *words; // each distinct one
};

static void skip_header(struct ps_cursor *cursor)
{
    ps_cursor_seek(cursor, BYTES_BEFORE_THREADS);
    ps_cursor_take(cursor, UINT64_C(8) * ps_cursor_u32(cursor));
    for (uint32_t modules = ps_cursor_u32(cursor); modules > 0 && !cursor->failed; modules--) {
        ps_cursor_take(cursor, 8);
        ps_cursor_take(cursor, ps_cursor_u16(cursor));
    }
    ps_cursor_take(cursor, UINT64_C(8) * ps_cursor_u32(cursor));
}

static bool parse(struct ps_text bytes, struct capture *capture)
{
    struct ps_cursor cursor = ps_cursor_of(bytes.bytes, bytes.length);
    skip_header(&cursor);
    capture->header = (struct ps_text){bytes.bytes, cursor.at};
    for (size_t capacity = 0; ps_cursor_left(&cursor) > 0;) {
        struct record record = {.clock = ps_cursor_u64(&cursor)};
        record.tick = ps_cursor_u32(&cursor);
        record.frame = ps_cursor_u32(&cursor);
        record.tid_and_ip = ps_cursor_take(&cursor, 8);
        record.word_count = ps_cursor_u16(&cursor);
        record.flags = ps_cursor_u16(&cursor);
        record.words = ps_cursor_take(&cursor, 4 * record.word_count);
        if (cursor.failed || record.flags & FLAG_EXITED)
            continue;
        for (size_t i = 0; i < record.word_count; i++)
            ps_map_add(capture->words, (struct ps_text){(const char *)record.words + 4 * i, 4}, NULL);
        capture->records = ps_grow(capture->records, &capacity, capture->count + 1, sizeof record);
        capture->records[capture->count++] = record;
    }
    return !cursor.failed && capture->count > 0 && ps_map_count(capture->words) > 0;
}

static void add_number(struct ps_buffer *out, uint64_t value, int size)
{
    for (int i = 0; i < size; i++)
        ps_buffer_add_byte(out, (char)(value >> 8 * i));
}

static void add_bytes(struct ps_buffer *out, const uint8_t *bytes, size_t size)
{
    ps_buffer_add(out, (struct ps_text){(const char *)bytes, size});
}

static void add_sample(const struct capture *capture, uint64_t index, uint64_t *seed, struct ps_buffer *out)
{
    const struct record *first = capture->records, *last = first + capture->count - 1;
    const struct record *record = first + index % capture->count;
    const uint64_t lap = index / capture->count, ticks = last->tick - first->tick + UINT64_C(1);
    const uint64_t lap_clock = (last->clock - first->clock) * ticks / PS_MAX(ticks - 1, 1);
    const bool gains = random_below(seed, 4) == 0 && record->word_count < UINT16_MAX;
    add_number(out, record->clock + lap * lap_clock, 8);
    add_number(out, record->tick + lap * ticks, 4);
    add_number(out, record->frame + lap * (last->frame - first->frame + 1), 4);
    add_bytes(out, record->tid_and_ip, 8);
    add_number(out, record->word_count + gains, 2);
    add_number(out, record->flags, 2);
    const size_t before = 4 * random_below(seed, record->word_count);
    const uint32_t stale = (uint32_t)random_below(seed, ps_map_count(capture->words));
    add_bytes(out, record->words, before);
    if (gains)
        ps_buffer_add(out, ps_map_key(capture->words, stale));
    add_bytes(out, record->words + before, 4 * record->word_count - before);
}

static bool write_capture(const struct capture *capture, uint64_t count, struct ps_error *error)
{
    struct ps_output out;
    ps_output_open(&out, STDOUT_FILENO, "stdout");
    ps_buffer_add(&out.buffer, capture->header);
    uint64_t seed = 1;
    for (uint64_t i = 0; i < count && ps_output_drain(&out, error); i++)
        add_sample(capture, i, &seed, &out.buffer);
    return ps_output_close(&out, error);
}

int main(int argc, char **argv)
{
    uint64_t count = 0;
    if (argc != 3 || !ps_text_decimal(ps_text_of(argv[2]), &count)) {
        fputs("usage: stretch CAPTURE COUNT\n", stderr);
        return 2;
    }
    struct ps_error error = {.message = "not a whole capture with stack words"};
    struct ps_input input;
    struct capture capture = {.words = ps_map_create(0)};
    const bool ok = ps_input_open(&input, argv[1], &error) && ps_input_fill(&input, SIZE_MAX, &error) &&
                    parse(ps_input_bytes(&input), &capture) && write_capture(&capture, count, &error);
    if (!ok)
        fprintf(stderr, "stretch: %s\n", error.message);
    ps_map_destroy(capture.words);
    free(capture.records);
    ps_input_close(&input);
    return !ok;
}
