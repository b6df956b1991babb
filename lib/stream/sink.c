// Sending notes to a sink, and feeding several sinks as one.
#include "profstream/stream/sink.h"

bool ps_sink_send(const struct ps_sink *sink, struct ps_note_draft *draft, struct ps_error *error)
{
    const struct ps_note note = {draft->kind, ps_buffer_text(&draft->line)};
    const bool ok = ps_sink_note(sink, &note, error);
    ps_buffer_free(&draft->line);
    return ok;
}

static bool tee_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    const struct ps_tee *tee = context;
    for (size_t i = 0; i < tee->count; i++)
        if (!ps_sink_note(&tee->sinks[i], note, error))
            return false;
    return true;
}

static bool tee_sample(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    const struct ps_tee *tee = context;
    for (size_t i = 0; i < tee->count; i++)
        if (!ps_sink_sample(&tee->sinks[i], sample, error))
            return false;
    return true;
}

struct ps_sink ps_tee_sink(struct ps_tee *tee)
{
    struct ps_sink sink = {tee, tee_note, tee_sample, .ignores_words = true};
    for (size_t i = 0; i < tee->count; i++)
        sink.ignores_words &= tee->sinks[i].ignores_words;
    return sink;
}
