// Breakpad's symbol file.
#include "profstream/symbols/formats/reader.h"

static enum ps_vote vote(struct ps_row *row, struct ps_text line)
{
    (void)row;
    const struct ps_text kind = ps_text_word(&line);
    if (ps_text_is(kind, "MODULE"))
        return PS_VOTE_HEADER;
    return ps_text_is(kind, "FUNC") || ps_text_is(kind, "PUBLIC") ? PS_VOTE_ROW : PS_VOTE_NONE;
}

static bool read_line(struct ps_reader *reader, struct ps_text line)
{
    const struct ps_text kind = ps_text_word(&line);
    const bool is_public = ps_text_is_nocase(kind, "PUBLIC");
    if (!is_public && !ps_text_is_nocase(kind, "FUNC"))
        return true;
    struct ps_text address = ps_text_word(&line);
    if (ps_text_is_nocase(address, "m"))
        address = ps_text_word(&line);
    uint64_t rva = 0, size = 0, parameter_size = 0;
    if (!ps_reader_need_base(reader) || !ps_reader_hex(reader, address, "address", &rva) ||
        (!is_public && !ps_reader_hex(reader, ps_text_word(&line), "size", &size)) ||
        !ps_reader_hex(reader, ps_text_word(&line), "parameter size", &parameter_size))
        return false;
    struct ps_text name = ps_text_trim(line);
    if (ps_text_starts(name, "<unknown") || ps_text_is(name, "<name omitted>"))
        name.length = 0;
    return ps_reader_add(reader, is_public, ps_reader_base(reader) + rva, size, name);
}

const struct ps_list_format ps_breakpad_list = {
    .name = "Breakpad file", .id = "breakpad", .vote = vote, .read = read_line};
