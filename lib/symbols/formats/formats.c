// The table of list formats, and telling which of them a file is in.
#include "profstream/symbols/formats/reader.h"

#include "profstream/base/alloc.h"

// To add a format, define its struct ps_list_format in a file of this folder, and give it a row here.
// breakpad.c is a short example. Of two formats with equal votes, the earlier wins.
#define FORMATS(ROW)                                                                                         \
    ROW(ps_msvc_map)                                                                                         \
    ROW(ps_ida_map)                                                                                          \
    ROW(ps_gnu_map)                                                                                          \
    ROW(ps_watcom_map)                                                                                       \
    ROW(ps_lld_map)                                                                                          \
    ROW(ps_breakpad_list)                                                                                    \
    ROW(ps_objdump_list)                                                                                     \
    ROW(ps_nm_list)                                                                                          \
    ROW(ps_radare_list)                                                                                      \
    ROW(ps_plain_list)                                                                                       \
    ROW(ps_dtk_list)                                                                                         \
    ROW(ps_idc_script)                                                                                       \
    ROW(ps_table)                                                                                            \
    ROW(ps_symbol_script)                                                                                    \
    ROW(ps_address_list)                                                                                     \
    ROW(ps_ghidra_xml)                                                                                       \
    ROW(ps_ghidra_export)                                                                                    \
    ROW(ps_json_list)

#define DECLARE(format) extern const struct ps_list_format format;
#define POINT_TO(format) &(format),
FORMATS(DECLARE)
const struct ps_list_format *const ps_list_formats[] = {FORMATS(POINT_TO) NULL};

enum {
    FORMAT_COUNT = PS_COUNT(ps_list_formats) - 1,
    DECISIVE_VOTES = 1000 * PS_VOTE_ROW, // after so many rows, the rest of the head could change little
};

// A spreadsheet keeps a line of words in one cell, which it may quote, and follow with empty ones.
static struct ps_text unwrap(struct ps_row *scratch, struct ps_text line)
{
    line = ps_text_trim(line);
    while ((ps_text_ends(line, ",") && !ps_text_ends(line, "operator,")) || ps_text_ends(line, ";"))
        line.length--;
    scratch->separator = '\n';
    const bool is_quoted = ps_text_starts(line, "\"") && ps_text_ends(line, "\"");
    return is_quoted && ps_row_split(scratch, line) ? scratch->cells[0] : ps_text_trim(line);
}

// A spreadsheet writes these in place of a cell that it could not work out.
static bool starts_with_error(struct ps_text line)
{
    static const char *const errors[] = {"#NAME?", "#DIV/0!", "#N/A", "#NUM!", "#REF!", "#VALUE!"};
    for (size_t i = 0; i < PS_COUNT(errors); i++)
        if (ps_text_starts(line, errors[i]))
            return true;
    return false;
}

struct ps_text ps_format_content(const struct ps_list_format *format, struct ps_row *scratch,
                                 struct ps_text line)
{
    const struct ps_text words = unwrap(scratch, line);
    const bool is_comment =
        ps_text_starts(words, "//") || (ps_text_starts(words, "#") && !starts_with_error(words) &&
                                        (!format->is_table || !ps_text_find(words, "\t")));
    if (is_comment || words.length == 0)
        return (struct ps_text){0};
    return format->is_table ? line : words;
}

static bool fail_unknown(const struct ps_input *input, struct ps_error *error)
{
    const struct ps_text head = ps_input_bytes(input);
    if (ps_text_starts(head, "MZ") || ps_text_starts(head, "\177ELF"))
        return ps_fail_placed(error, "%s: is an image, not a list; give it with --image", input->name);
    if (ps_text_starts(head, "PK\3\4"))
        return ps_fail_placed(error, "%s: is a workbook or a zip file; save the list as CSV", input->name);
    if (head.length == 0)
        return ps_fail_placed(error, "%s: is empty, where a list of functions is needed", input->name);
    struct ps_buffer names = {0};
    for (size_t i = 0; i < FORMAT_COUNT; i++)
        ps_buffer_format(&names, "%s%s", i ? ", " : "", ps_list_formats[i]->name);
    ps_fail_placed(error,
                   "%s:1: not a known list of functions; if it is a table, " PS_NAME_COLUMNS
                   "; ps-functions(1) describes these: %s",
                   input->name, ps_buffer_string(&names));
    ps_buffer_free(&names);
    return false;
}

// A row is no header, though its name may read like one, as does Move(Actor *, Location, int).
static void add_votes(struct ps_row *row, struct ps_row *scratch, struct ps_text line, uint64_t *sums)
{
    enum ps_vote votes[FORMAT_COUNT];
    bool is_row = false;
    for (size_t i = 0; i < FORMAT_COUNT; i++) {
        const struct ps_list_format *format = ps_list_formats[i];
        const struct ps_text content = ps_format_content(format, scratch, line);
        votes[i] = content.length > 0 && format->vote ? format->vote(row, content) : PS_VOTE_NONE;
        is_row |= votes[i] != PS_VOTE_NONE && votes[i] != PS_VOTE_HEADER;
    }
    for (size_t i = 0; i < FORMAT_COUNT; i++)
        sums[i] += is_row && votes[i] == PS_VOTE_HEADER ? PS_VOTE_NONE : votes[i];
}

static const struct ps_list_format *elect(const struct ps_input *input, struct ps_error *error)
{
    struct ps_input head;
    ps_input_open_memory(&head, input->name, ps_input_bytes(input));
    struct ps_row row = {0}, scratch = {0};
    uint64_t sums[FORMAT_COUNT] = {0};
    size_t best = 0;
    bool ok = true;
    for (struct ps_text line;
         sums[best] < DECISIVE_VOTES && (ok = ps_input_line(&head, &line, error)) && line.bytes;) {
        add_votes(&row, &scratch, line, sums);
        best = 0;
        for (size_t i = 1; i < FORMAT_COUNT; i++)
            if (sums[i] > sums[best])
                best = i;
    }
    ps_row_free(&row);
    ps_row_free(&scratch);
    ps_input_close(&head);
    return ok && (sums[best] > 0 || fail_unknown(input, error)) ? ps_list_formats[best] : NULL;
}

const struct ps_list_format *ps_format_recognise(const struct ps_input *input,
                                                 const struct ps_list_origin *origin, struct ps_error *error)
{
    if (origin->columns)
        return &ps_table;
    struct ps_text head = ps_input_bytes(input);
    ps_text_skip(&head, "\xef\xbb\xbf");
    while (ps_text_skip(&head, "\n") || ps_text_skip(&head, "\r") || ps_text_skip(&head, " ") ||
           ps_text_skip(&head, "\t"))
        continue;
    for (size_t i = 0; i < FORMAT_COUNT; i++)
        if (ps_list_formats[i]->claims && ps_list_formats[i]->claims(head))
            return ps_list_formats[i];
    return elect(input, error);
}
