// The MSVC linker's map file, and lld-link's.
#include "profstream/symbols/formats/reader.h"

static enum ps_vote vote(struct ps_row *row, struct ps_text line)
{
    (void)row;
    struct ps_text rest = ps_segment_heading(line);
    return ps_text_is_nocase(ps_text_word(&rest), "Rva+Base") ? PS_VOTE_HEADER : PS_VOTE_NONE;
}

// A name may hold spaces, so it runs up to the first word that is a whole address. Leaves what follows that.
static bool take_name(struct ps_text *rest, struct ps_text *name, uint64_t *va)
{
    *name = ps_text_word(rest);
    for (struct ps_text word; (word = ps_text_word(rest)).length > 0;) {
        if ((word.length == 8 || word.length == 16) && ps_text_hex(word, va))
            return true;
        *name = ps_text_between(name->bytes, word.bytes + word.length);
    }
    return false;
}

static bool read_symbol(struct ps_reader *reader, struct ps_text place, struct ps_text rest)
{
    uint64_t number = 0, offset = 0, va = 0;
    struct ps_text name;
    if (!ps_segment_place(place, &number, &offset) || !take_name(&rest, &name, &va))
        return ps_fail(reader->error, "expected `SECTION:OFFSET name ADDRESS`; is the row cut short?");
    if (number == 0 || number > PS_MAX_SECTIONS)
        return true;
    // Code written in assembly often lacks the flag, as do the compiler's own labels, which start with $.
    const struct ps_map_segment *segment = &reader->segments[number];
    const bool is_flagged = ps_text_is_nocase(ps_text_word(&rest), "f");
    const bool may_be_code =
        offset >= segment->code_start && offset < segment->code_end && name.bytes[0] != '$';
    return !(is_flagged || may_be_code) || ps_reader_add(reader, !is_flagged, va + reader->shift, 0, name);
}

static bool read_line(struct ps_reader *reader, struct ps_text line)
{
    struct ps_text rest = line;
    const struct ps_text first = ps_text_word(&rest);
    uint64_t preferred = 0;
    if (ps_segment_heading(line).bytes)
        reader->is_in_symbols = true;
    else if (reader->is_in_symbols && first.bytes[0] == '0' && ps_text_find(first, ":"))
        return read_symbol(reader, first, rest);
    else if (reader->origin->image && ps_text_skip(&line, "Preferred load address is ") &&
             ps_text_hex(ps_text_trim(line), &preferred))
        reader->shift = reader->origin->image->base - preferred;
    else if (!reader->is_in_symbols)
        ps_segment_note(reader, line);
    return true;
}

// Only the image can tell an unflagged function from a table. lld-link flags none.
static bool finish(struct ps_reader *reader)
{
    if (!reader->origin->image && reader->list->functions.count > 0)
        ps_functions_free(&reader->list->labels);
    return true;
}

const struct ps_list_format ps_msvc_map = {.name = "MSVC map",
                                           .id = "msvc",
                                           .vote = vote,
                                           .read = read_line,
                                           .finish = finish,
                                           .has_prologue = true};
