// A ring of copied samples.
#include "lookahead.h"

#include "profstream/base/alloc.h"

static void move_text(struct ps_text *text, const char *old_line, const char *new_line)
{
    if (text->length > 0)
        text->bytes = new_line + (text->bytes - old_line);
}

static void copy_sample(struct ps_held_sample *held, const struct ps_sample *sample)
{
    const size_t word_bytes = sample->words ? sample->word_count * sizeof *sample->words : 0;
    const size_t offset_bytes = sample->offsets ? sample->word_count * sizeof *sample->offsets : 0;
    char *words = ps_buffer_reserve(&held->bytes, word_bytes + offset_bytes + sample->line.length);
    char *line = memcpy(words + word_bytes + offset_bytes, sample->line.bytes, sample->line.length);
    line[sample->line.length] = '\0';
    struct ps_sample *copy = &held->sample;
    *copy = *sample;
    if (word_bytes > 0)
        copy->words = memcpy(words, sample->words, word_bytes);
    if (offset_bytes > 0)
        copy->offsets = memcpy(words + word_bytes, sample->offsets, offset_bytes);
    copy->line.bytes = line;
    move_text(&copy->module, sample->line.bytes, line);
    move_text(&copy->stack, sample->line.bytes, line);
    move_text(&copy->extra, sample->line.bytes, line);
    move_text(&copy->head_text, sample->line.bytes, line);
    move_text(&copy->words_text, sample->line.bytes, line);
}

static bool deliver_oldest(struct ps_lookahead *lookahead, struct ps_error *error)
{
    const struct ps_sample *sample = &lookahead->held[lookahead->delivered++ % PS_LOOKAHEAD_SAMPLES].sample;
    if (ps_sink_sample(lookahead->sink, sample, error))
        return true;
    lookahead->delivered = lookahead->taken;
    return ps_sample_place(sample, error);
}

bool ps_lookahead_hold(struct ps_lookahead *lookahead, const struct ps_sample *sample, struct ps_error *error)
{
    // Copies of huge lines would cost more memory than their fetching saves time.
    enum { LONGEST_LINE = 64 << 10 };
    if (sample->line.length > LONGEST_LINE)
        return ps_lookahead_drain(lookahead, error) && ps_sink_sample(lookahead->sink, sample, error);
    lookahead->sink->expect(lookahead->sink->context, sample);
    copy_sample(&lookahead->held[lookahead->taken++ % PS_LOOKAHEAD_SAMPLES], sample);
    return lookahead->taken - lookahead->delivered < PS_LOOKAHEAD_SAMPLES || deliver_oldest(lookahead, error);
}

bool ps_lookahead_drain(struct ps_lookahead *lookahead, struct ps_error *error)
{
    while (lookahead->delivered < lookahead->taken)
        if (!deliver_oldest(lookahead, error))
            return false;
    return true;
}

void ps_lookahead_free(struct ps_lookahead *lookahead)
{
    for (size_t i = 0; i < PS_LOOKAHEAD_SAMPLES; i++)
        ps_buffer_free(&lookahead->held[i].bytes);
}
