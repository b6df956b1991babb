// lld's own map file. Each row is an output section, an input section or a symbol:
//
//     VMA    LMA    Size Align Out In Symbol      (for ELF)
//     Address       Size Align Out In Symbol      (for PE, where the addresses are RVAs)
#include "profstream/symbols/formats/reader.h"

struct state {
    bool has_lma, has_rvas;
    enum ps_kind kind; // of the last input section
    uint64_t start, size;
};

static bool parse_header(struct ps_text line, struct state *state)
{
    const struct ps_text first = ps_text_word(&line);
    struct ps_text word = ps_text_word(&line);
    const bool has_lma = ps_text_is_nocase(word, "LMA");
    if (has_lma)
        word = ps_text_word(&line);
    if (!ps_text_is_nocase(word, "Size") || !ps_text_is_nocase(ps_text_word(&line), "Align") ||
        !ps_text_is_nocase(ps_text_word(&line), "Out"))
        return false;
    *state = (struct state){.has_lma = has_lma, .has_rvas = ps_text_is_nocase(first, "Address")};
    return true;
}

static enum ps_vote vote(struct ps_row *row, struct ps_text line)
{
    (void)row;
    return parse_header(line, &(struct state){0}) ? PS_VOTE_HEADER : PS_VOTE_NONE;
}

static bool read_line(struct ps_reader *reader, struct ps_text line)
{
    struct state *state = reader->state;
    if (line.bytes[0] > '9' && parse_header(line, state))
        return !state->has_rvas || ps_reader_need_base(reader);
    uint64_t start = 0, size = 0, unused = 0;
    if (!ps_reader_hex(reader, ps_text_word(&line), "address", &start) ||
        (state->has_lma && !ps_reader_hex(reader, ps_text_word(&line), "load address", &unused)) ||
        !ps_reader_hex(reader, ps_text_word(&line), "size", &size) ||
        !ps_reader_hex(reader, ps_text_word(&line), "alignment", &unused))
        return false;
    const struct ps_text name = ps_text_trim(line);
    // An input section is `file:(section)`. A name such as `n::(anonymous namespace)::f()` is none.
    const char *section = ps_text_ends(name, ")") ? ps_text_find_last(name, ":(") : NULL;
    if (section && section > name.bytes && section[-1] != ':') {
        state->kind = ps_kind_of_section(ps_text_between(section + 2, name.bytes + name.length - 1));
        state->start = start;
        state->size = size;
        return true;
    }
    // What lies past the last input section is the next output section, or a statement of the script.
    const bool is_symbol = start - state->start < state->size && name.length > 0 && name.bytes[0] != '.' &&
                           name.bytes[0] != '$' && !ps_text_find(name, " = ");
    const bool is_unknown = state->kind == PS_KIND_UNKNOWN;
    const struct ps_image *image = reader->origin->image;
    if (!is_symbol || state->kind == PS_KIND_DATA || (is_unknown && !image))
        return true;
    // Up to version 6, the header for ELF was the one for PE.
    if (state->has_rvas && !(image && image->format == PS_IMAGE_ELF))
        start += ps_reader_base(reader);
    return ps_reader_add(reader, is_unknown, start, size, name);
}

const struct ps_list_format ps_lld_map = {
    .name = "lld map", .id = "lld-map", .state_size = sizeof(struct state), .vote = vote, .read = read_line};
