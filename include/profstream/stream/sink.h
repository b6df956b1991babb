// A sink takes the notes and samples of a source, in stream order.
#ifndef PROFSTREAM_STREAM_SINK_H
#define PROFSTREAM_STREAM_SINK_H

#include "profstream/stream/note.h"
#include "profstream/stream/sample.h"

// A callback that fails stops the source, which adds the place to the error. Any may be NULL.
struct ps_sink {
    void *context;
    bool (*note)(void *context, const struct ps_note *note, struct ps_error *error);
    bool (*sample)(void *context, const struct ps_sample *sample, struct ps_error *error);
    bool ignores_words; // a source may then deliver them only as `words_text`
    bool writes_lines;  // it reads only a sample's line, if it has one

    // Passes on all that the sink holds back. A source calls it before it waits, and at its end.
    bool (*flush)(void *context, struct ps_error *error);
};

static inline bool ps_sink_note(const struct ps_sink *sink, const struct ps_note *note,
                                struct ps_error *error)
{
    return !sink->note || sink->note(sink->context, note, error);
}

static inline bool ps_sink_sample(const struct ps_sink *sink, const struct ps_sample *sample,
                                  struct ps_error *error)
{
    return !sink->sample || sink->sample(sink->context, sample, error);
}

static inline bool ps_sink_flush(const struct ps_sink *sink, struct ps_error *error)
{
    return !sink->flush || sink->flush(sink->context, error);
}

// Delivers the draft as a note, and frees it.
bool ps_sink_send(const struct ps_sink *sink, struct ps_note_draft *draft, struct ps_error *error);

struct ps_tee {
    const struct ps_sink *sinks;
    size_t count;
};

// Returns a sink that feeds each of the tee's in turn. `tee` must outlive it.
struct ps_sink ps_tee_sink(struct ps_tee *tee);

#endif
