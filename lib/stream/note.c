// Reading and writing `#` lines.
#include "profstream/stream/note.h"

#include "profstream/base/alloc.h"
#include "profstream/base/digits.h"
#include "profstream/base/unicode.h"

#include <inttypes.h>

static const struct {
    const char *name;
    const char *number_keys;
} kinds[] = {
    [PS_NOTE_OTHER] = {"#", ""},
    [PS_NOTE_START] = {"#profstream", ""},
    [PS_NOTE_CAPTURE] = {"#capture", "base bits period_us main started_us"},
    [PS_NOTE_PROCESS] = {"#process", "pid"},
    [PS_NOTE_SYSTEM] = {"#system", "cores"},
    [PS_NOTE_THREAD] = {"#thread", "tid start"},
    [PS_NOTE_BUILD] = {"#build", "base size changed_at"},
    [PS_NOTE_MODULE] = {"#module", "base size"},
    [PS_NOTE_CODE] = {"#code", "start end"},
    [PS_NOTE_GENERATED] = {"#generated", "address region returns above_sp above_fp saved_fp"},
    [PS_NOTE_EXIT] = {"#exit", "tid tick"},
    [PS_NOTE_IMAGE] = {"#image", "base"},
    [PS_NOTE_FUNCTION] = {"#function", "start end"},
    [PS_NOTE_FRAMES] = {"#frames", "tid"},
    [PS_NOTE_FRAME] = {"#frame", "number us"},
    [PS_NOTE_SPAN] = {"#span", "ticks us frames"},
    [PS_NOTE_SELECTION] = {"#selection", "tid ordinary_frames ordinary_us slower_than_us"},
    [PS_NOTE_SLOW] = {"#slow", "number start_us us ticks partial"},
    [PS_NOTE_ORDINARY] = {"#ordinary", "tid samples ns outside"},
    [PS_NOTE_WAIT] = {"#wait", "tick tid owner lock"},
    [PS_NOTE_IO] = {"#io", "tick tid ticks inferred"},
    [PS_NOTE_KERNEL] = {"#kernel", "tick tid us kernel_us minor_faults major_faults"},
    [PS_NOTE_RIVAL] = {"#rival", "tick tid cpu_us us"},
    [PS_NOTE_RECORDED] = {"#recorded", "ticks us kept dropped threads_seen threads_present held_us "
                                       "longest_hold_us cost_us refused last_us"},
};

static bool read_number(struct ps_text text, uint64_t *value)
{
    return ps_text_address(text, value) || ps_text_decimal(text, value);
}

static struct ps_text find_value(struct ps_text line, struct ps_text key)
{
    const char *end = line.bytes + line.length;
    for (struct ps_text pair; (pair = ps_text_word(&line)).length > 0;) {
        struct ps_text name = {0};
        ps_text_split(&pair, '=', &name);
        if (!pair.bytes)
            continue;
        const bool is_label = ps_text_is(name, "label");
        if (ps_text_equal(name, key))
            return is_label ? ps_text_between(pair.bytes, end) : pair;
        if (is_label)
            break;
    }
    return (struct ps_text){0};
}

static bool check_version(struct ps_text version, struct ps_error *error)
{
    uint64_t number = 0;
    if (!ps_text_decimal(version, &number) || number == 0)
        return ps_fail(error, "#profstream needs a version number, as in `#profstream 1`");
    if (number != 1)
        return ps_fail(
            error, "this is stream version %" PRIu64 ", and this release reads version 1; upgrade profstream",
            number);
    return true;
}

static bool check_numbers(const struct ps_note *note, struct ps_error *error)
{
    struct ps_text keys = ps_text_of(kinds[note->kind].number_keys);
    for (struct ps_text key; (key = ps_text_word(&keys)).length > 0;) {
        const struct ps_text value = find_value(note->line, key);
        uint64_t number = 0;
        if (!value.bytes)
            continue;
        if (!read_number(value, &number))
            return ps_fail(error, "%s has %.*s=%.*s, which is not a number", kinds[note->kind].name,
                           PS_QUOTE(key), PS_QUOTE(value));
        if (number > UINT32_MAX && (ps_text_is(key, "tid") || ps_text_is(key, "main")))
            return ps_fail(error, "%s has a thread id past 32 bits", kinds[note->kind].name);
    }
    return true;
}

bool ps_note_parse(struct ps_text line, struct ps_note *note, struct ps_error *error)
{
    *note = (struct ps_note){PS_NOTE_OTHER, line};
    const struct ps_text name = ps_text_word(&line);
    for (size_t kind = 0; kind < PS_COUNT(kinds); kind++)
        if (ps_text_is(name, kinds[kind].name))
            note->kind = (enum ps_note_kind)kind;
    if (note->kind == PS_NOTE_START)
        return check_version(ps_text_word(&line), error);
    return check_numbers(note, error);
}

struct ps_text ps_note_value(const struct ps_note *note, const char *key)
{
    return find_value(note->line, ps_text_of(key));
}

bool ps_note_number(const struct ps_note *note, const char *key, uint64_t *value)
{
    return read_number(ps_note_value(note, key), value);
}

char *ps_note_string(const struct ps_note *note, const char *key)
{
    const struct ps_text value = ps_note_value(note, key);
    if (!value.bytes)
        return NULL;
    if (strcmp(key, "label") == 0)
        return ps_text_copy(value);
    struct ps_buffer plain = {0};
    ps_percent_decode(&plain, value);
    ps_buffer_string(&plain);
    return plain.bytes;
}

struct ps_note_draft ps_note_start(enum ps_note_kind kind)
{
    struct ps_note_draft draft = {.kind = kind};
    ps_buffer_format(&draft.line, "%s%s", kinds[kind].name, kind == PS_NOTE_START ? " 1" : "");
    return draft;
}

struct ps_note_draft ps_note_start_from(const struct ps_note *note)
{
    struct ps_note_draft draft = {.kind = note->kind};
    const struct ps_text label = ps_note_value(note, "label");
    const char *end = label.bytes ? label.bytes - strlen("label=") : note->line.bytes + note->line.length;
    ps_buffer_add(&draft.line, ps_text_trim(ps_text_between(note->line.bytes, end)));
    return draft;
}

void ps_note_add_number(struct ps_note_draft *draft, const char *key, uint64_t value)
{
    ps_buffer_format(&draft->line, " %s=%" PRIu64, key, value);
}

void ps_note_add_hex(struct ps_note_draft *draft, const char *key, uint64_t value)
{
    ps_buffer_format(&draft->line, " %s=0x%" PRIx64, key, value);
}

void ps_note_add_text(struct ps_note_draft *draft, const char *key, struct ps_text value)
{
    if (value.length == 0)
        return;
    ps_buffer_format(&draft->line, " %s=", key);
    ps_percent_encode(&draft->line, value);
}

void ps_note_add_label(struct ps_note_draft *draft, struct ps_text label)
{
    ps_buffer_add_string(&draft->line, " label=");
    ps_buffer_add_printable(&draft->line, label);
}

void ps_percent_encode(struct ps_buffer *buffer, struct ps_text plain)
{
    while (plain.length > 0) {
        const struct ps_character next = ps_take_character(&plain);
        const uint32_t code = next.code;
        if (code != ' ' && code != '%' && code != PS_REPLACEMENT_CHARACTER && !ps_is_control(code))
            ps_buffer_add(buffer, next.bytes);
        else
            for (size_t i = 0; i < next.bytes.length; i++)
                ps_buffer_format(buffer, "%%%02x", (uint8_t)next.bytes.bytes[i]);
    }
}

void ps_percent_decode(struct ps_buffer *buffer, struct ps_text encoded)
{
    for (size_t i = 0; i < encoded.length; i++) {
        const bool has_room = encoded.bytes[i] == '%' && i + 2 < encoded.length;
        const int high = has_room ? ps_hex_digit(encoded.bytes[i + 1]) : -1;
        const int low = has_room ? ps_hex_digit(encoded.bytes[i + 2]) : -1;
        if (high < 0 || low < 0) {
            ps_buffer_add_byte(buffer, encoded.bytes[i]);
        } else {
            // A NUL would end the string that callers make of this.
            ps_buffer_add_byte(buffer, (char)(high || low ? high << 4 | low : '?'));
            i += 2;
        }
    }
}
