// Reading the text stream into a sink.
#include "profstream/stream/stream.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/fields.h"

struct reader {
    struct ps_input *input;
    enum ps_stage stage;
    const struct ps_sink *sink;
    struct ps_word_store *store;
    uint64_t sample_count;
    // What the present header has had. Both are cleared by a sample.
    bool has_start, has_capture;
};

static bool fail_cut_short(struct ps_error *error)
{
    return ps_fail(error, "the last line is cut short, and was left out; the lines before it were read. "
                          "If it is whole, end it with a line feed");
}

// A header is `#profstream` and `#capture`. Filters may drop the first, and sort puts it second.
static bool deliver_header(struct reader *reader, const struct ps_note *note, struct ps_error *error)
{
    bool *seen = note->kind == PS_NOTE_START ? &reader->has_start : &reader->has_capture;
    const bool opens = *seen || !(reader->has_start || reader->has_capture);
    if (opens)
        reader->has_start = reader->has_capture = false;
    *seen = true;
    if (note->kind == PS_NOTE_START)
        return !opens || ps_sink_note(reader->sink, note, error);
    if (opens) {
        struct ps_note_draft start = ps_note_start(PS_NOTE_START);
        if (!ps_sink_send(reader->sink, &start, error))
            return false;
    }
    return ps_sink_note(reader->sink, note, error);
}

static bool read_note(struct reader *reader, struct ps_text line, struct ps_error *error)
{
    struct ps_note note;
    // Spreadsheets pad a short row with tabs.
    const bool parsed = ps_note_parse(ps_text_trim(line), &note, error);
    if (reader->input->line_is_open && (!parsed || note.kind != PS_NOTE_OTHER))
        return fail_cut_short(error);
    if (!parsed)
        return false;
    if (note.kind == PS_NOTE_START || note.kind == PS_NOTE_CAPTURE)
        return deliver_header(reader, &note, error);
    return ps_sink_note(reader->sink, &note, error);
}

static bool check_stage(const struct reader *reader, const struct ps_sample *sample, struct ps_error *error)
{
    if (reader->stage == PS_STAGE_RESOLVED && sample->stack.length == 0)
        return ps_fail(error, "this line is raw, with no stack yet; pipe it through ps-resolve first");
    if (reader->stage == PS_STAGE_RAW && sample->stack.length > 0)
        return ps_fail(error, "this line is resolved already, and its stale words are gone; "
                              "resolve the raw lines of ps-decode or ps-record instead, or give it new names "
                              "with `ps-resolve --functions FILE`");
    return true;
}

// What to make of a line that is no sample; `error` holds the parser's complaint.
static bool read_other(const struct reader *reader, struct ps_text line, struct ps_error *error)
{
    if (ps_text_trim(line).length == 0)
        return true;
    return reader->input->line_is_open && reader->input->line > 1 ? fail_cut_short(error) : false;
}

static bool read_sample(struct reader *reader, struct ps_text line, struct ps_error *error)
{
    // Blanks that an editor left would otherwise become part of the last function's name.
    while (line.length > 0 && line.bytes[line.length - 1] == ' ')
        line.length--;
    struct ps_sample sample;
    if (!ps_fields_parse(line, reader->store, &sample, error))
        return read_other(reader, line, error);
    if (reader->input->line_is_open && !ps_fields_are_whole(&sample))
        return fail_cut_short(error);
    reader->has_start = reader->has_capture = false;
    sample.source_name = reader->input->name;
    sample.source_position = reader->input->line;
    if (!check_stage(reader, &sample, error) || !ps_sink_sample(reader->sink, &sample, error))
        return false;
    reader->sample_count++;
    return true;
}

// A crash can leave a block of zeros, which would hide the lines that were there.
static bool refuse_binary(struct ps_text line, struct ps_error *error)
{
    if (ps_text_starts(line, "M2SAMPLE"))
        return ps_fail(error, "this is a binary capture; turn it into lines with ps-decode first");
    return ps_fail(error, "a NUL byte: the stream is damaged here, or this is binary data, not a stream");
}

static bool read_line(struct reader *reader, struct ps_text line, struct ps_error *error)
{
    if (reader->input->line_has_nul)
        return refuse_binary(line, error);
    if (line.length == 0)
        return true;
    if (line.bytes[0] == '#')
        return read_note(reader, line, error);
    return read_sample(reader, line, error);
}

static bool read_lines(struct reader *reader, struct ps_error *error)
{
    for (struct ps_text line; ps_input_line(reader->input, &line, error);) {
        if (!line.bytes)
            return true;
        if (!read_line(reader, line, error))
            return ps_input_place(reader->input, error);
    }
    return false;
}

bool ps_stream_read(struct ps_input *input, enum ps_stage stage, const struct ps_sink *sink,
                    uint64_t *sample_count, struct ps_error *error)
{
    struct reader reader = {.input = input, .stage = stage, .sink = sink};
    reader.store = sink->ignores_words ? NULL : ps_resize(NULL, 1, sizeof *reader.store);
    const bool ok = read_lines(&reader, error);
    *sample_count += reader.sample_count;
    free(reader.store);
    return ok;
}
