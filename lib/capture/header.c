// Reading the header of an M2SAMPLE capture, and restating it as notes.
#include "header.h"

#include "profstream/base/alloc.h"
#include "profstream/base/cursor.h"

#include <inttypes.h>

struct reader {
    struct ps_input *input;
    struct ps_error *error;
    struct ps_cursor part; // the bytes last taken
    uint64_t part_offset;
};

bool ps_capture_place(const struct ps_input *input, uint64_t offset, struct ps_error *error)
{
    return ps_error_place(error, "%s: byte %" PRIu64, input->name, offset);
}

static bool take(struct reader *reader, size_t size, const char *what)
{
    reader->part_offset = reader->input->offset;
    if (!ps_input_fill(reader->input, size, reader->error))
        return false;
    const struct ps_text bytes = ps_input_bytes(reader->input);
    if (bytes.length < size)
        return ps_fail(reader->error, "the capture ends inside its header, in the %s", what);
    reader->part = ps_cursor_of(bytes.bytes, size);
    ps_input_consume(reader->input, size);
    return true;
}

static bool take_count(struct reader *reader, uint32_t limit, const char *what, uint32_t *count)
{
    if (!take(reader, 4, what))
        return false;
    *count = ps_cursor_u32(&reader->part);
    if (*count <= limit)
        return true;
    return ps_fail(reader->error,
                   "the header claims %" PRIu32 " %s, past the limit of %" PRIu32 "; the file is damaged",
                   *count, what, limit);
}

static bool read_magic(struct reader *reader)
{
    const size_t size = strlen(PS_CAPTURE_MAGIC);
    if (!ps_input_fill(reader->input, size, reader->error))
        return false;
    const struct ps_text head = ps_input_bytes(reader->input);
    if (head.length == 0)
        return ps_fail(reader->error, "the input is empty, where an M2SAMPLE capture is needed");
    if (ps_text_starts(head, "\x1f\x8b"))
        return ps_fail(reader->error, "this is gzip data; unpack it first, with zcat or gunzip");
    if (head.bytes[0] == '#' || (head.bytes[0] >= '0' && head.bytes[0] <= '9'))
        return ps_fail(reader->error,
                       "this is text, not an M2SAMPLE capture; a stream goes straight to ps-resolve");
    if (memcmp(head.bytes, PS_CAPTURE_MAGIC, PS_MIN(size, head.length)) != 0)
        return ps_fail(reader->error, "not an M2SAMPLE capture: it does not start with " PS_CAPTURE_MAGIC);
    if (!take(reader, size, "magic") || !take(reader, 4, "version"))
        return false;
    const uint32_t version = ps_cursor_u32(&reader->part);
    if (version == 2)
        return true;
    return ps_fail(reader->error, "this is M2SAMPLE version %" PRIu32 ", and only version 2 can be read",
                   version);
}

static bool read_fixed_part(struct reader *reader, struct ps_capture_header *header)
{
    if (!take(reader, sizeof header->sha256 + 4, "exe's hash and base"))
        return false;
    for (size_t i = 0; i < sizeof header->sha256; i++)
        header->sha256[i] = ps_cursor_u8(&reader->part);
    header->base = ps_cursor_u32(&reader->part);
    if (!take(reader, 16, "clock rate, period and main thread"))
        return false;
    header->clock_hz = ps_cursor_u64(&reader->part);
    header->period_us = ps_cursor_u32(&reader->part);
    header->main_tid = ps_cursor_u32(&reader->part);
    if (header->clock_hz > 0)
        return true;
    return ps_fail(reader->error, "the clock rate is 0; the file is damaged");
}

static bool read_threads(struct reader *reader, struct ps_capture_header *header)
{
    if (!take_count(reader, PS_MAX_CAPTURE_THREADS, "threads", &header->thread_count) ||
        !take(reader, (size_t)header->thread_count * 8, "threads"))
        return false;
    bool lists_main = false;
    for (uint32_t i = 0; i < header->thread_count; i++) {
        header->threads[i].tid = ps_cursor_u32(&reader->part);
        header->threads[i].start = ps_cursor_u32(&reader->part);
        lists_main |= header->threads[i].tid == header->main_tid;
    }
    if (lists_main)
        return true;
    return ps_fail(reader->error, "the main thread, %" PRIu32 ", is not among the listed threads",
                   header->main_tid);
}

static bool read_module(struct reader *reader, struct ps_modules *modules)
{
    if (!take(reader, 10, "modules"))
        return false;
    struct ps_module module = {.base = ps_cursor_u32(&reader->part)};
    module.size = ps_cursor_u32(&reader->part);
    if (!take(reader, ps_cursor_u16(&reader->part), "modules"))
        return false;
    char *name = ps_text_copy((struct ps_text){(const char *)reader->part.bytes, reader->part.size});
    for (size_t i = 0; i < reader->part.size; i++)
        if (name[i] == '\0')
            name[i] = '?';
    module.name = name;
    const bool ok = ps_modules_add(modules, &module, false, reader->error);
    free(name);
    return ok;
}

static bool read_modules(struct reader *reader, struct ps_modules *modules)
{
    uint32_t count = 0;
    bool ok = take_count(reader, PS_MAX_MODULES, "modules", &count);
    ps_modules_clear(modules);
    for (uint32_t i = 0; ok && i < count; i++)
        ok = read_module(reader, modules);
    return ok;
}

static bool read_ranges(struct reader *reader, struct ps_capture_header *header)
{
    if (!take_count(reader, PS_MAX_CAPTURE_CODE_RANGES, "code ranges", &header->range_count) ||
        !take(reader, (size_t)header->range_count * 8, "code ranges"))
        return false;
    for (uint32_t i = 0; i < header->range_count; i++) {
        header->ranges[i].start = ps_cursor_u32(&reader->part);
        header->ranges[i].end = ps_cursor_u32(&reader->part);
    }
    return true;
}

bool ps_capture_header_read(struct ps_input *input, struct ps_capture_header *header, struct ps_error *error)
{
    struct reader reader = {.input = input, .error = error, .part_offset = input->offset};
    return (read_magic(&reader) && read_fixed_part(&reader, header) && read_threads(&reader, header) &&
            read_modules(&reader, header->modules) && read_ranges(&reader, header)) ||
           ps_capture_place(input, reader.part_offset, error);
}

static bool send_capture(const struct ps_capture_header *header, const struct ps_sink *sink,
                         struct ps_error *error)
{
    struct ps_note_draft note = ps_note_start(PS_NOTE_START);
    if (!ps_sink_send(sink, &note, error))
        return false;
    note = ps_note_start(PS_NOTE_CAPTURE);
    ps_buffer_add_string(&note.line, " sha256=");
    for (size_t i = 0; i < sizeof header->sha256; i++)
        ps_buffer_format(&note.line, "%02x", header->sha256[i]);
    ps_note_add_hex(&note, "base", header->base);
    ps_note_add_number(&note, "bits", 32);
    ps_note_add_number(&note, "period_us", header->period_us);
    ps_note_add_number(&note, "main", header->main_tid);
    return ps_sink_send(sink, &note, error);
}

bool ps_capture_header_send(const struct ps_capture_header *header, const struct ps_sink *sink,
                            struct ps_error *error)
{
    bool ok = send_capture(header, sink, error);
    for (uint32_t i = 0; ok && i < header->thread_count; i++) {
        struct ps_note_draft note = ps_note_start(PS_NOTE_THREAD);
        ps_note_add_number(&note, "tid", header->threads[i].tid);
        if (header->threads[i].start)
            ps_note_add_hex(&note, "start", header->threads[i].start);
        ok = ps_sink_send(sink, &note, error);
    }
    for (size_t i = 0; ok && i < ps_modules_count(header->modules); i++)
        ok = ps_module_send(ps_modules_get(header->modules, i), sink, error);
    for (uint32_t i = 0; ok && i < header->range_count; i++) {
        struct ps_note_draft note = ps_note_start(PS_NOTE_CODE);
        ps_note_add_hex(&note, "start", header->ranges[i].start);
        ps_note_add_hex(&note, "end", header->ranges[i].end);
        ok = ps_sink_send(sink, &note, error);
    }
    return ok;
}
