// The map files of GNU ld and gold. They give the starts of global symbols,
// under the section that holds each.
#include "profstream/symbols/formats/reader.h"

#include "profstream/base/alloc.h"

struct state {
    bool is_in_map;
    enum ps_kind kind; // of the section last named
};

static bool opens_map(struct ps_text line)
{
    return ps_text_is_nocase(line, "Linker script and memory map") || ps_text_is_nocase(line, "Memory map");
}

// The parts before the map itself can be longer than a file's head.
static enum ps_vote vote(struct ps_row *row, struct ps_text line)
{
    static const char *const headings[] = {"Archive member included",   "As-needed library included",
                                           "Allocating common symbols", "Discarded input sections",
                                           "Memory Configuration",      "Merging program properties"};
    (void)row;
    for (size_t i = 0; i < PS_COUNT(headings); i++)
        if (ps_text_starts(line, headings[i]))
            return PS_VOTE_HEADER;
    return opens_map(line) && !ps_text_is_nocase(line, "Memory map") ? PS_VOTE_HEADER : PS_VOTE_NONE;
}

// An address may also be followed by a section's size, a statement of the script, or a remark in brackets.
static bool is_symbol(struct ps_text rest)
{
    return rest.length > 0 && !ps_text_starts(rest, "0x") && !ps_text_starts(rest, ".") &&
           !ps_text_starts(rest, "(size before") && !ps_text_starts(rest, "ASSERT (") &&
           !ps_text_find(rest, " = ");
}

static bool read_line(struct ps_reader *reader, struct ps_text line)
{
    struct state *state = reader->state;
    if (!state->is_in_map || ps_text_is_nocase(line, "Cross Reference Table")) {
        state->is_in_map = opens_map(line);
        return true;
    }
    const struct ps_text first = ps_text_word(&line), rest = ps_text_trim(line);
    if (!ps_text_starts(first, "0x")) {
        // A section's address and size follow its name, on the next line if the name is long.
        if (first.bytes[0] != '*' && !ps_text_find(first, "(") &&
            (rest.length == 0 || ps_text_starts(rest, "0x")))
            state->kind = ps_kind_of_section(first);
        return true;
    }
    uint64_t start = 0;
    if (!ps_reader_hex(reader, first, "address", &start))
        return false;
    const bool is_unknown = state->kind == PS_KIND_UNKNOWN;
    if (state->kind == PS_KIND_DATA || (is_unknown && !reader->origin->image) || !is_symbol(rest))
        return true;
    return ps_reader_add(reader, is_unknown, start, 0, rest);
}

const struct ps_list_format ps_gnu_map = {.name = "GNU ld map",
                                          .id = "gnu-map",
                                          .state_size = sizeof(struct state),
                                          .vote = vote,
                                          .read = read_line};
