// The map file of Watcom's linker. A table of segments tells code from data, and the symbols follow it:
//
//     _TEXT          CODE     AUTO     00401010     00003171
//     00401024+      load_level_
//
// Older linkers, and those for other systems, write `SECTION:OFFSET` for an address. The mark after it says
// how the symbol is used.
#include "profstream/symbols/formats/reader.h"

enum { ADDRESS_DIGITS = 8, OFFSET_BITS = 32 };

struct state {
    enum { ELSEWHERE, IN_SEGMENTS, IN_SYMBOLS } part;
    struct ps_functions code; // the places of the code segments
};

static enum ps_vote vote(struct ps_row *row, struct ps_text line)
{
    (void)row;
    return ps_text_starts(line, "Open Watcom Linker") || ps_text_starts(line, "WATCOM Linker") ||
                   ps_text_is(line, "|   Segments   |")
               ? PS_VOTE_HEADER
               : PS_VOTE_NONE;
}

// A place is an address, or an offset with its section's number above it.
static bool read_place(struct ps_reader *reader, struct ps_text word, uint64_t *place)
{
    uint64_t section = 0;
    if (word.length > 0 && strchr("*+sS", word.bytes[word.length - 1]))
        word.length--;
    if (word.length == ADDRESS_DIGITS && ps_text_hex(word, place))
        return true;
    if (word.length != strlen("0001:") + ADDRESS_DIGITS || !ps_segment_place(word, &section, place))
        return ps_fail(reader->error,
                       "`%.*s` is no 32-bit address; is the row cut short, or the program 16-bit?",
                       PS_QUOTE(word));
    *place |= section << OFFSET_BITS;
    return ps_reader_need_sections(reader);
}

// The group may be left out.
static bool read_segment(struct ps_reader *reader, struct ps_text line, struct ps_functions *code)
{
    ps_text_word(&line);
    if (!ps_text_ends_nocase(ps_text_word(&line), "CODE"))
        return true;
    struct ps_text address = ps_text_word(&line), length = ps_text_word(&line);
    if (line.length > 0) {
        address = length;
        length = ps_text_word(&line);
    }
    uint64_t place = 0, size = 0;
    return read_place(reader, address, &place) && ps_reader_hex(reader, length, "size", &size) &&
           (size == 0 || ps_functions_add(code, place, size, (struct ps_text){0}, reader->error));
}

static bool read_symbol(struct ps_reader *reader, struct ps_text line, const struct ps_functions *code)
{
    uint64_t place = 0, section = 0;
    if (!read_place(reader, ps_text_word(&line), &place))
        return false;
    if (line.length == 0)
        return ps_fail(reader->error, "expected `ADDRESS name`; is the row cut short?");
    const uint64_t number = place >> OFFSET_BITS;
    if (!ps_functions_at(code, place) || (number > 0 && !ps_reader_section(reader, number, &section)))
        return true;
    return ps_reader_add(reader, true, section + (uint32_t)place, 0, line);
}

static bool read_line(struct ps_reader *reader, struct ps_text line)
{
    struct state *state = reader->state;
    struct ps_text rest = line;
    const struct ps_text first = ps_text_word(&rest), second = ps_text_word(&rest);
    if (ps_text_starts(first, "+-")) { // a box opens each part
        state->part = ELSEWHERE;
    } else if (ps_text_is_nocase(first, "Segment") && ps_text_is_nocase(second, "Class")) {
        state->part = IN_SEGMENTS;
    } else if (ps_text_is_nocase(first, "Address") && ps_text_is_nocase(second, "Symbol")) {
        state->part = IN_SYMBOLS;
        ps_functions_sort(&state->code);
    } else if (state->part == IN_SEGMENTS) {
        return read_segment(reader, line, &state->code);
    } else if (state->part == IN_SYMBOLS && ps_has_digit(first)) {
        return read_symbol(reader, line, &state->code);
    }
    return true;
}

static bool finish(struct ps_reader *reader)
{
    ps_functions_free(&((struct state *)reader->state)->code);
    return true;
}

const struct ps_list_format ps_watcom_map = {.name = "Watcom map",
                                             .id = "watcom",
                                             .state_size = sizeof(struct state),
                                             .vote = vote,
                                             .read = read_line,
                                             .finish = finish};
