// Formatting a sample as a line.
#include "profstream/stream/sample.h"

#include "profstream/base/digits.h"

#include <inttypes.h>

enum { FIXED_FIELDS_ROOM = 256, WORD_ROOM = 16 + 1 + 8 + 1 };

static char *put_text(char *out, struct ps_text text)
{
    if (text.length > 0)
        memcpy(out, text.bytes, text.length);
    return out + text.length;
}

static char *put_none(char *out)
{
    *out = '-';
    return out + 1;
}

static char *put_flags(char *out, uint64_t flags)
{
    if (!flags)
        return put_none(out);
    static const char known[] = "mlwobgu";
    uint64_t written = 0;
#pragma GCC unroll 7
    for (size_t i = 0; i < sizeof known - 1; i++) {
        *out = known[i];
        out += (flags & PS_FLAG(known[i])) != 0;
        written |= PS_FLAG(known[i]);
    }
    for (flags &= ~written; flags; flags &= flags - 1) {
        const int bit = __builtin_ctzll(flags);
        *out++ = (char)(bit < 26 ? 'a' + bit : 'A' + bit - 26);
    }
    return out;
}

static char *put_module(char *out, const struct ps_sample *sample)
{
    if (!sample->module.bytes)
        return put_none(out);
    out = put_text(out, sample->module);
    return ps_put_hex(put_text(out, ps_text_of("+0x")), sample->module_offset);
}

static char *put_words(char *out, const struct ps_sample *sample)
{
    const uint64_t *words = sample->words;
    const uint32_t *offsets = sample->offsets;
    const size_t count = sample->word_count;
    if (count == 0)
        return put_none(out);
    if (!offsets)
        return ps_put_hex_list(out, words, count) - 1;
    for (size_t i = 0; i < count; i++) {
        out = ps_put_hex(out, words[i]);
        if (offsets[i] != PS_NO_OFFSET) {
            *out++ = '@';
            out = ps_put_hex(out, offsets[i]);
        }
        *out++ = ',';
    }
    return out - 1;
}

static char *put_head(char *out, const struct ps_sample *sample)
{
    out = ps_put_decimal(out, sample->tick);
    *out++ = '\t';
    out = ps_put_decimal(out, sample->time_us);
    *out++ = '\t';
    out = sample->frame == PS_NO_FRAME ? put_none(out) : ps_put_decimal(out, sample->frame);
    *out++ = '\t';
    out = ps_put_decimal(out, sample->tid);
    *out++ = '\t';
    return out;
}

static char *put_fields(char *out, const struct ps_sample *sample)
{
    out = sample->head_text.length ? put_text(out, sample->head_text) : put_head(out, sample);
    out = put_flags(out, sample->flags);
    *out++ = '\t';
    out = ps_put_address(out, sample->ip);
    *out++ = '\t';
    out = put_module(out, sample);
    *out++ = '\t';
    out = sample->words_text.length ? put_text(out, sample->words_text) : put_words(out, sample);
    *out++ = '\t';
    out = sample->stack.length ? ps_put_decimal(out, sample->dropped) : put_none(out);
    *out++ = '\t';
    out = sample->stack.length ? put_text(out, sample->stack) : put_none(out);
    return put_text(out, sample->extra);
}

// A module's name and any extra fields are copied from the input, which may hold any bytes.
static bool has_plain_copies(const struct ps_sample *sample)
{
    bool is_plain = sample->extra.length == 0;
    for (size_t i = 0; i < sample->module.length; i++)
        is_plain &= (uint8_t)(sample->module.bytes[i] - ' ') < 0x7f - ' ';
    return is_plain;
}

static void add_fields(const struct ps_sample *sample, struct ps_buffer *buffer)
{
    const size_t room = FIXED_FIELDS_ROOM + sample->module.length + sample->word_count * WORD_ROOM +
                        sample->head_text.length + sample->words_text.length + sample->stack.length +
                        sample->extra.length;
    ps_buffer_commit(buffer, put_fields(ps_buffer_reserve(buffer, room), sample));
}

void ps_sample_format(const struct ps_sample *sample, struct ps_buffer *buffer)
{
    if (sample->line.length) {
        ps_buffer_add(buffer, sample->line);
    } else if (has_plain_copies(sample)) {
        add_fields(sample, buffer);
    } else {
        struct ps_buffer line = {0};
        add_fields(sample, &line);
        ps_buffer_add_fields(buffer, ps_buffer_text(&line));
        ps_buffer_free(&line);
    }
    ps_buffer_add_byte(buffer, '\n');
}

void ps_words_format(const struct ps_sample *sample, struct ps_buffer *buffer)
{
    ps_buffer_commit(
        buffer,
        put_words(ps_buffer_reserve(buffer, PS_DIGITS_ROOM + sample->word_count * WORD_ROOM), sample));
}

bool ps_sample_place(const struct ps_sample *sample, struct ps_error *error)
{
    if (!sample->source_name)
        return false;
    const char *unit = sample->head_text.length ? "" : " byte ";
    return ps_error_place(error, "%s:%s%" PRIu64, sample->source_name, unit, sample->source_position);
}
