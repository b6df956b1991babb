// `START SIZE name` lines: perf's map files, and what ps-functions writes.
#include "profstream/symbols/formats/reader.h"

#include "profstream/base/digits.h"

#include <inttypes.h>

// In place of a name, for code that lies apart from the function it belongs to.
#define PIECE_PREFIX "[part of "

static enum ps_vote vote(struct ps_row *row, struct ps_text line)
{
    (void)row;
    uint64_t value = 0;
    const struct ps_text start = ps_text_word(&line), size = ps_text_word(&line);
    if (!ps_text_hex(start, &value) || !ps_text_hex(size, &value))
        return PS_VOTE_NONE;
    // One letter could as well be a type of nm's.
    return size.length == 1 && value > 9 ? 2 * PS_VOTE_MAYBE : PS_VOTE_ROW;
}

struct state {
    size_t rows, numbered_rows; // the second have a number where the name should start
};

static bool starts_with_number(struct ps_text name)
{
    uint64_t value = 0;
    const struct ps_text word = ps_text_word(&name);
    return name.length > 0 && (ps_text_decimal(word, &value) || ps_is_address(word) ||
                               (word.bytes[0] <= '9' && ps_text_hex(word, &value)));
}

static bool read_line(struct ps_reader *reader, struct ps_text line)
{
    uint64_t start = 0, size = 0, owner = 0;
    const struct ps_text address = ps_text_word(&line);
    ps_reader_note_digits(reader, address);
    if (!ps_reader_number(reader, address, "start", &start) ||
        !ps_reader_size(reader, ps_text_word(&line), &size))
        return false;
    struct ps_text name = ps_text_trim(line), digits = name;
    struct state *state = reader->state;
    state->rows++;
    state->numbered_rows += starts_with_number(name);
    if (ps_text_skip(&digits, PIECE_PREFIX) && ps_text_ends(digits, "]") &&
        ps_text_hex((struct ps_text){digits.bytes, digits.length - 1}, &owner))
        name.length = 0;
    struct ps_function *function = ps_reader_add(reader, false, start, size, name);
    if (function)
        function->owner = owner;
    return function != NULL;
}

static bool finish(struct ps_reader *reader)
{
    const struct state *state = reader->state;
    if (state->numbered_rows * 2 > state->rows)
        return ps_fail(
            reader->error,
            "the rows have three or more numbers, so it is ambiguous which is the size; " PS_NAME_COLUMNS);
    return ps_reader_check_radix(reader, false) && ps_reader_end_sizes(reader, PS_DOUBT_USUALLY_HEX);
}

const struct ps_list_format ps_plain_list = {.name = "`START SIZE name` list",
                                             .id = "plain",
                                             .state_size = sizeof(struct state),
                                             .vote = vote,
                                             .read = read_line,
                                             .finish = finish};

static void add_number(struct ps_buffer *buffer, uint64_t value)
{
    ps_buffer_commit(buffer, ps_put_hex(ps_buffer_reserve(buffer, PS_DIGITS_ROOM), value));
    ps_buffer_add_byte(buffer, ' ');
}

bool ps_list_write(const struct ps_functions *table, struct ps_output *output, struct ps_error *error)
{
    for (size_t i = 0; i < table->count; i++) {
        const struct ps_function *function = &table->items[i];
        add_number(&output->buffer, function->start);
        add_number(&output->buffer, function->size);
        if (function->owner)
            ps_buffer_format(&output->buffer, PIECE_PREFIX "%" PRIx64 "]", function->owner);
        else if (function->name)
            ps_buffer_add_printable(&output->buffer, ps_text_of(function->name));
        else
            ps_buffer_format(&output->buffer, "FUN_%08" PRIx64, function->start);
        ps_buffer_add_byte(&output->buffer, '\n');
        if (!ps_output_drain(output, error))
            return false;
    }
    return true;
}
