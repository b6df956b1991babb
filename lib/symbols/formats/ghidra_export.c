// The functions file of a Ghidra export, in JSON Lines, given as a list.
#include "profstream/symbols/formats/reader.h"

#include "profstream/symbols/ghidra_exports.h"

// Other JSON that starts with an object spreads it over lines, or has an array in it.
static bool claims(struct ps_text head)
{
    struct ps_text line = {0};
    ps_text_split(&head, '\n', &line);
    return ps_text_starts(line, "{") && ps_text_find(line, "\":") &&
           (ps_text_find(line, "\"program_sha256\"") || !ps_text_find(line, "["));
}

static bool read_whole(struct ps_reader *reader, struct ps_input *input)
{
    struct ps_list *list = reader->list;
    list->is_export = true;
    return ps_exports_read_functions(input, &list->functions, &list->sha256, reader->error);
}

const struct ps_list_format ps_ghidra_export = {
    .name = "Ghidra export in JSON Lines", .id = "export", .claims = claims, .read_whole = read_whole};
