// Recognising a list's format, and feeding its lines to that format's reader.
#include "profstream/symbols/formats/reader.h"

#include "profstream/base/alloc.h"
#include "profstream/symbols/ghidra_exports.h"

enum { HEAD_BYTES = 256 << 10 };

// To add a format, write its struct ps_list_format in a file under formats/, declare it in formats/reader.h,
// and list it here. formats/breakpad.c is the shortest example. Of two with equal votes, the earlier wins.
static const struct ps_list_format *const formats[] = {&ps_ghidra_table,  &ps_msvc_map, &ps_ida_map,
                                                       &ps_breakpad_list, &ps_nm_list,  &ps_plain_list,
                                                       &ps_ida_table};

void ps_list_free(struct ps_list *list)
{
    ps_functions_free(&list->functions);
    ps_functions_free(&list->labels);
}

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

// Returns the line as `format` reads it, which is empty if there is nothing to read.
static struct ps_text content_of(const struct ps_list_format *format, struct ps_row *scratch,
                                 struct ps_text line)
{
    const struct ps_text words = unwrap(scratch, line);
    const bool is_comment = ps_text_starts(words, "#") && (!format->is_table || !ps_text_find(words, "\t"));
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
    return ps_fail_placed(error,
                          "%s:1: not a known list of functions. A table needs a header with Name and "
                          "Location, or with Function name and Start; else give `START SIZE name` lines in "
                          "hex, an IDA or MSVC map, nm's output, a Breakpad file or JSON Lines",
                          input->name);
}

// A row is no header, though its name may read like one, as does Move(Actor *, Location, int).
static void add_votes(struct ps_reader *reader, struct ps_row *scratch, struct ps_text line, uint64_t *sums)
{
    enum ps_vote votes[PS_COUNT(formats)];
    bool is_row = false;
    for (size_t i = 0; i < PS_COUNT(formats); i++) {
        const struct ps_text content = content_of(formats[i], scratch, line);
        votes[i] = content.length > 0 ? formats[i]->vote(&reader->row, content) : PS_VOTE_NONE;
        is_row |= votes[i] != PS_VOTE_NONE && votes[i] != PS_VOTE_HEADER;
    }
    for (size_t i = 0; i < PS_COUNT(formats); i++)
        sums[i] += is_row && votes[i] == PS_VOTE_HEADER ? PS_VOTE_NONE : votes[i];
}

// Looks at the head of the input, and consumes none. `*format` stays NULL for a JSON export.
static bool recognise(struct ps_reader *reader, struct ps_row *scratch, const struct ps_list_format **format)
{
    const struct ps_text bytes = ps_input_bytes(reader->input);
    struct ps_input head;
    ps_input_open_memory(&head, reader->input->name, bytes);
    uint64_t votes[PS_COUNT(formats)] = {0}, most = 0;
    bool ok = true, is_json = false;
    while (most < PS_VOTE_HEADER && head.offset < HEAD_BYTES && !is_json) {
        struct ps_text line;
        ok = ps_input_line(&head, &line, reader->error);
        if (!ok || !line.bytes)
            break;
        is_json = most == 0 && ps_text_starts(ps_text_trim(line), "{") && ps_text_find(line, "\":");
        if (!is_json)
            add_votes(reader, scratch, line, votes);
        for (size_t i = 0; i < PS_COUNT(formats); i++) {
            if (votes[i] > most) {
                most = votes[i];
                *format = formats[i];
            }
        }
    }
    ps_input_close(&head);
    if (ok && !is_json && most == 0)
        return fail_unknown(reader->input, reader->error);
    return ok;
}

// Says whether a line above the first row is a damaged row, not a title: it starts with an address.
static bool is_like_row(struct ps_text line)
{
    uint64_t value = 0;
    const struct ps_text first = ps_text_word(&line);
    return first.length >= 6 && ps_text_trim(line).length > 0 &&
           (ps_text_hex(first, &value) || ps_text_find(first, "E+"));
}

static bool read_lines(struct ps_reader *reader, struct ps_input *input, struct ps_row *scratch,
                       const struct ps_list_format *format)
{
    bool has_begun = format->has_prologue;
    for (struct ps_text line; ps_input_line(input, &line, reader->error);) {
        if (!line.bytes)
            return true;
        line = content_of(format, scratch, line);
        if (line.length == 0)
            continue;
        if (!ps_input_check_line(input, reader->error))
            return false;
        has_begun = has_begun || format->vote(&reader->row, line) || (!format->is_table && is_like_row(line));
        if (has_begun && !format->read(reader, line))
            return false;
    }
    return false;
}

static bool read_format(struct ps_reader *reader, struct ps_input *input, struct ps_row *scratch,
                        const struct ps_list_format *format)
{
    struct ps_list *list = reader->list;
    if (!read_lines(reader, input, scratch, format)) {
        // Only a format's last step puts its labels in their places.
        if (format->finish)
            ps_functions_free(&list->labels);
        return ps_input_place(input, reader->error);
    }
    if (format->finish && !format->finish(reader)) {
        ps_list_free(list);
        return ps_error_place(reader->error, "%s", input->name);
    }
    if (list->functions.count + list->labels.count > 0)
        return true;
    return ps_fail_placed(reader->error, "%s: this %s names no function", input->name, format->name);
}

bool ps_list_read(struct ps_list *list, struct ps_input *input, const struct ps_list_origin *origin,
                  struct ps_error *error)
{
    struct ps_reader *reader = ps_alloc(1, sizeof *reader);
    reader->list = list;
    reader->origin = origin;
    reader->input = input;
    reader->error = error;
    struct ps_row scratch = {0};
    const struct ps_list_format *format = NULL;
    list->name = input->name;
    bool ok = ps_input_fill(input, HEAD_BYTES, error) && recognise(reader, &scratch, &format);
    list->is_export = ok && !format;
    ok = ok && (format ? read_format(reader, input, &scratch, format)
                       : ps_exports_read_functions(input, &list->functions, &list->sha256, error));
    ps_functions_sort(&list->functions);
    ps_functions_sort(&list->labels);
    ps_row_free(&scratch);
    ps_row_free(&reader->row);
    free(reader);
    return ok;
}

// An edit may have taken a piece's owner away, or made a piece of it.
static void release_orphans(struct ps_functions *table)
{
    for (size_t i = 0; i < table->count; i++) {
        const struct ps_function *owner = ps_functions_starting(table, table->items[i].owner);
        if (!owner || owner->owner)
            table->items[i].owner = 0;
    }
}

bool ps_list_take(struct ps_list *list, struct ps_functions *table, struct ps_error *error)
{
    *table = list->functions;
    list->functions = (struct ps_functions){0};
    const bool ok = ps_functions_absorb(table, &list->labels, error);
    release_orphans(table);
    return ok || ps_error_place(error, "%s", list->name);
}
