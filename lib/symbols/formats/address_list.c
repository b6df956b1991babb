// `ADDRESS name` lines, as people keep them in their notes.
#include "profstream/symbols/formats/reader.h"

// Only a C++ name may have more than one word, or any listing that starts with addresses would pass.
static bool is_name(struct ps_text name)
{
    const struct ps_text first = ps_text_word(&name);
    return first.length > 0 && (first.bytes[0] < '0' || first.bytes[0] > '9') &&
           (name.length == 0 || ps_text_find(first, "(") || ps_text_find(first, "::"));
}

static enum ps_vote vote(struct ps_row *row, struct ps_text line)
{
    (void)row;
    return ps_is_address(ps_text_word(&line)) && is_name(line) ? PS_VOTE_ROW : PS_VOTE_NONE;
}

static bool read_line(struct ps_reader *reader, struct ps_text line)
{
    uint64_t start = 0;
    if (!ps_reader_address_cell(reader, ps_text_word(&line), &start))
        return false;
    // Where most names are single words, `operator new` is a name too.
    const struct ps_text name = ps_text_trim(line);
    if (name.length == 0 || (name.bytes[0] >= '0' && name.bytes[0] <= '9'))
        return ps_fail(reader->error, "expected `ADDRESS name`, as in the other rows");
    return ps_reader_add(reader, true, start, 0, name);
}

const struct ps_list_format ps_address_list = {.name = "`ADDRESS name` list",
                                               .id = "address",
                                               .vote = vote,
                                               .read = read_line,
                                               .finish = ps_reader_check_cells};
