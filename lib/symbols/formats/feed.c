// Feeding a list to the reader of its format.
#include "profstream/symbols/formats/reader.h"

#include "profstream/base/alloc.h"

enum { HEAD_BYTES = 256 << 10 };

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
    bool has_begun = format->has_prologue || reader->origin->columns;
    for (struct ps_text line; ps_input_line(input, &line, reader->error);) {
        if (!line.bytes)
            return true;
        line = ps_format_content(format, scratch, line);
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

// The rows before a fault need the format's last step too, but it is the fault that is reported.
static void finish_quietly(struct ps_reader *reader, const struct ps_list_format *format)
{
    struct ps_error *error = reader->error, unheard = {0};
    reader->error = &unheard;
    if (!format->finish(reader))
        ps_list_free(reader->list);
    reader->error = error;
}

static bool read_format(struct ps_reader *reader, struct ps_input *input, const struct ps_list_format *format)
{
    struct ps_list *list = reader->list;
    struct ps_row scratch = {0};
    const bool is_whole =
        format->read_whole ? format->read_whole(reader, input) : read_lines(reader, input, &scratch, format);
    ps_row_free(&scratch);
    if (!is_whole) {
        if (format->finish)
            finish_quietly(reader, format);
        return ps_input_place(input, reader->error);
    }
    if (format->finish && !format->finish(reader)) {
        ps_list_free(list);
        return ps_error_place(reader->error, "%s", input->name);
    }
    if (list->is_export || list->functions.count + list->labels.count > 0)
        return true;
    return ps_fail_placed(reader->error, "%s: this %s names no function", input->name, format->name);
}

bool ps_list_read(struct ps_list *list, struct ps_input *input, const struct ps_list_origin *origin,
                  struct ps_error *error)
{
    list->name = input->name;
    if (!ps_input_fill(input, HEAD_BYTES, error))
        return false;
    const struct ps_list_format *format = ps_format_recognise(input, origin, error);
    if (!format)
        return false;
    struct ps_reader *reader = ps_alloc(1, sizeof *reader);
    reader->list = list;
    reader->origin = origin;
    reader->input = input;
    reader->error = error;
    reader->state = ps_alloc(1, format->state_size);
    bool ok = read_format(reader, input, format);
    ps_functions_sort(&list->functions);
    ps_functions_sort(&list->labels);
    if (!origin->image && !ps_sizes_settle(list, NULL, ok ? error : &(struct ps_error){0})) {
        ps_list_free(list);
        ok = false;
    }
    ps_row_free(&reader->row);
    free(reader->state);
    free(reader);
    return ok;
}
